/*
 * Where indirect jumps, indirect calls and returns went, summed for the rows of a join.
 *
 * `record --cti` stores a count for each set, site and target. Those cannot simply be added into rows as
 * counts are, because a row must say how many *distinct* targets a site had over all its sets. So targets are
 * first merged for each site and owner, and the sites are then summed into rows.
 */
#pragma once

#include "analysis/join/row.h"

/* One target of one site, for one owner. */
struct branch_target {
    struct key key;
    const struct transfer *transfer; /* any of the records of this target, for its address and its name */
    uint64_t count;
};

/* Figures of one site, or sums over several. */
struct target_sums {
    uint64_t traced;       /* transfers whose target is known */
    uint64_t repeats;      /* transfers that went where their site had last gone in that thread */
    uint64_t sites;        /* sites with at least one known target */
    uint64_t targets;      /* the sum of the distinct targets of each site */
    uint64_t most_targets; /* of any one site */
};

struct branch_targets *targets_new(const struct owners *owners, struct planner *planner);
void targets_free(struct branch_targets *targets);

struct target_sums targets_of_row(const struct branch_targets *targets, const struct row *row);
/*
 * For a row by site, returns its most frequent target at rank 0, the next at rank 1, and NULL after the last.
 */
const struct branch_target *targets_ranked(const struct branch_targets *targets, const struct row *row,
                                           guint rank);
/* Whether some targets were lost because a thread's table was full. */
bool targets_overflowed(const struct branch_targets *targets);

void target_sums_add(struct target_sums *sums, struct target_sums more);

/* Returns the path of the file that the target lies in, or "" if it lies in none. */
const char *target_file(const struct branch_target *target);
/* Appends a name such as "main", "main+0x1c" or "libc.so.6+0x2724a". */
void target_append_name(GString *text, const struct recording *recording, const struct branch_target *target,
                        bool demangled);
