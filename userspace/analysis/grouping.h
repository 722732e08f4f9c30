/* The list given to --by. */
#pragma once

#include "base/error.h"

enum dimension {
    /* These make up a row's scope: who ran the code, and within what. */
    BY_REGION,
    BY_THREAD,
    BY_PROCESS,
    /* These make up its place in the code. */
    BY_FUNCTION,
    BY_BLOCK,
    BY_LINE,
    BY_OP,
    DIMENSION_COUNT,
};

struct grouping {
    bool by[DIMENSION_COUNT];
    enum dimension order[DIMENSION_COUNT];
    size_t count;
};

bool grouping_parse(const char *list, struct grouping *grouping, GError **error);

/* Whether rows can hold parts of a block. */
static inline bool grouping_splits_blocks(const struct grouping *grouping)
{
    return grouping->by[BY_LINE] || grouping->by[BY_OP];
}

static inline bool grouping_has_function(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] || grouping->by[BY_BLOCK];
}

static inline bool grouping_has_whole_functions(const struct grouping *grouping)
{
    return grouping->by[BY_FUNCTION] && !grouping->by[BY_BLOCK] && !grouping_splits_blocks(grouping);
}

static inline bool grouping_has_place(const struct grouping *grouping)
{
    return grouping_has_function(grouping) || grouping_splits_blocks(grouping);
}
