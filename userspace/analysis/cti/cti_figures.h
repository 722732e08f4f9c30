/* The figures that `dbmbpf cti` gives, both for a row and in its summary. */
#pragma once

#include "analysis/join/branch_targets.h"
#include "analysis/join/join.h"

/*
 * The kinds of transfer that are counted. They overlap. The first six are the kinds of instruction, in the
 * order of their metrics, and the others are parts or unions of those.
 */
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
    CATEGORY_INDIRECT,  /* indirect jumps, indirect calls and returns */
    CATEGORY_TRANSFERS, /* all of them */
    CATEGORY_COUNT,
};

/* The categories in the order in which they are shown, which is not that of the enum. */
extern const struct category_info {
    enum category category;
    const char *name;
    const char *heading; /* of its share, for people; NULL if a row has no room for it */
} categories[CATEGORY_COUNT];

/* Whether the category includes all instructions of a kind. */
bool category_holds(enum category category, enum metric kind);
/* Whether all transfers in the category are indirect, and so have recorded targets. */
bool category_is_indirect(enum category category);
/* `quantities` is a row's `total` or `self`, or a sum of those. */
uint64_t category_count(enum category category, const uint64_t *quantities);

/*
 * Whether the targets of too few of `executions` indirect transfers are known, so that the figures in `sums`
 * are only lower bounds.
 */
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

/*
 * Adds the columns for a sum of sites. The argument of `get` is an enum target_figure. If `shown`, the main
 * columns get headings for people.
 */
void add_target_figures(struct table *table, cell_getter *get, bool shown);
