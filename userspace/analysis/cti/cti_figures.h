/* The figures that `dbmbpf cti` gives of a row, or of a sum of rows. */
#pragma once

#include "analysis/join/branch_targets.h"
#include "analysis/join/join.h"

/* What transfers are counted by. The first are the kinds of instruction, in the order of their metrics. */
enum category {
    CATEGORY_COND,
    CATEGORY_JUMP,
    CATEGORY_INDIRECT_JUMP,
    CATEGORY_CALL,
    CATEGORY_INDIRECT_CALL,
    CATEGORY_RETURN,
    CATEGORY_TAKEN,
    CATEGORY_NOT_TAKEN,
    CATEGORY_UNKNOWN_DIRECTION,
    CATEGORY_INDIRECT_JUMP_OR_CALL,
    CATEGORY_INDIRECT, /* with returns */
    CATEGORY_TRANSFERS,
    CATEGORY_COUNT,
};

/* In the order in which they are shown. */
extern const struct category_info {
    enum category category;
    const char *name;
    const char *heading; /* for people; NULL if a row has no room for it */
} categories[CATEGORY_COUNT];

/* Whether it takes in all instructions of a kind. */
bool category_holds(enum category category, enum metric kind);
/* Whether all in it have targets. */
bool category_is_indirect(enum category category);
uint64_t category_count(enum category category, const uint64_t *quantities);

/* Whether so many of some indirect transfers have no known target that their figures are lower bounds. */
bool targets_fall_short(const struct branch_targets *targets, struct target_sums sums, uint64_t executions);

enum target_figure {
    TARGET_FIGURE_TRACED,
    TARGET_FIGURE_SITES,
    TARGET_FIGURE_TARGETS,
    TARGET_FIGURE_MEAN_TARGETS,
    TARGET_FIGURE_MOST_TARGETS,
    TARGET_FIGURE_REPEATS,
    TARGET_FIGURE_REPEAT_RATE,
};

struct cell target_figure_cell(struct target_sums sums, enum target_figure figure);

/* Adds the figures of several sites. `get` is given a figure, and people are shown some if `shown`. */
void add_target_figures(struct table *table, cell_getter *get, bool shown);
