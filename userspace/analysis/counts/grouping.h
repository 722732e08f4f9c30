/*
 * The list given to --by, which says what a row of a report stands for.
 *
 * A row has an owner and a place. The owner says who ran the code: which region, thread, process or host (see
 * owners.h). The place says which code it was: which module, function, line and so on (see plan.h). Whatever
 * the grouping does not name is summed over.
 */
#pragma once

#include "base/error.h"

enum dimension {
    /* These make up a row's owner: */
    BY_REGION,
    BY_THREAD,
    BY_PROCESS,
    BY_HOST,
    /* These make up a row's place: */
    BY_FUNCTION,
    BY_MODULE,
    BY_FILE, /* of source */
    BY_BLOCK,
    BY_LINE,
    BY_OP,   /* an opcode */
    BY_SITE, /* a control transfer instruction */
    DIMENSION_COUNT,
};

struct grouping {
    bool by[DIMENSION_COUNT];
    /* The first `count` are in use, in the order in which they were given. */
    enum dimension order[DIMENSION_COUNT];
    size_t count;
    bool of_transfers; /* for `cti`: rows also have the directions of branches, and their targets */
    /* With BY_BLOCK: the bytes of each copy or rep instruction get a place of their own. */
    bool of_instructions;
    bool of_caches; /* for `cachesim`, whose only places are functions and lines */
    /* With BY_REGION: a region is a different owner inside each chain of other regions. */
    bool of_chains;
};

const char *dimension_name(enum dimension dimension);
/* These parse the list for `report`, `cti` and `cachesim`, each of which allows different dimensions. */
bool grouping_parse(const char *list, struct grouping *grouping, GError **error);
bool grouping_parse_transfers(const char *list, struct grouping *grouping, GError **error);
bool grouping_parse_caches(const char *list, struct grouping *grouping, GError **error);

static inline bool grouping_has_source(const struct grouping *grouping)
{
    return grouping->by[BY_FILE] || grouping->by[BY_LINE];
}

/* Whether the instructions of one block can belong to different rows. */
static inline bool grouping_splits_blocks(const struct grouping *grouping)
{
    return grouping_has_source(grouping) || grouping->by[BY_OP] || grouping->by[BY_SITE];
}

/* Whether each row lies within one function. */
static inline bool grouping_has_function(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] || grouping->by[BY_BLOCK] || grouping->by[BY_SITE];
}

/* Whether each row is all of one function. */
static inline bool grouping_has_whole_functions(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] && !grouping->by[BY_BLOCK] && !grouping_splits_blocks(grouping);
}

/* Whether rows are told apart by their code at all, and not only by their owner. */
static inline bool grouping_has_place(const struct grouping *grouping)
{
    return grouping->by[BY_MODULE] || grouping_has_function(grouping) || grouping_splits_blocks(grouping);
}

/* Whether a row stands for all code that its owner ran, or all in one module, with or without notes. */
static inline bool grouping_spans_all_code(const struct grouping *grouping)
{
    return !grouping_has_function(grouping) && !grouping_splits_blocks(grouping);
}
