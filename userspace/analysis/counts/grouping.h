/* The list given to --by. */
#pragma once

#include "base/error.h"

enum dimension {
    /* These make up a row's scope: who ran the code, and within what. */
    BY_REGION,
    BY_THREAD,
    BY_PROCESS,
    BY_HOST,
    /* These make up its place in the code. */
    BY_FUNCTION,
    BY_BLOCK,
    BY_LINE,
    BY_OP,
    BY_SITE, /* a control transfer instruction */
    DIMENSION_COUNT,
};

struct grouping {
    bool by[DIMENSION_COUNT];
    enum dimension order[DIMENSION_COUNT];
    size_t count;
    bool of_transfers;    /* rows also have the directions of branches, and targets */
    bool of_instructions; /* with block: what a copy or a rep moved is a place of its own, at its site */
    bool of_caches;       /* places are no finer than lines */
    bool of_chains;       /* with region: a scope is a region within one chain of others */
};

const char *dimension_name(enum dimension dimension);
bool grouping_parse(const char *list, struct grouping *grouping, GError **error);
bool grouping_parse_transfers(const char *list, struct grouping *grouping, GError **error);
bool grouping_parse_caches(const char *list, struct grouping *grouping, GError **error);

/* Whether rows can hold parts of a block. */
static inline bool grouping_splits_blocks(const struct grouping *grouping)
{
    return grouping->by[BY_LINE] || grouping->by[BY_OP] || grouping->by[BY_SITE];
}

static inline bool grouping_has_function(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] || grouping->by[BY_BLOCK] || grouping->by[BY_SITE];
}

static inline bool grouping_has_whole_functions(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] && !grouping->by[BY_BLOCK] && !grouping_splits_blocks(grouping);
}

static inline bool grouping_has_place(const struct grouping *grouping)
{
    return grouping_has_function(grouping) || grouping_splits_blocks(grouping);
}
