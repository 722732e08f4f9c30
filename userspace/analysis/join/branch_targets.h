/* Where indirect transfers went, summed for the same scopes and places as a join's rows. */
#pragma once

#include "analysis/join/row.h"

/* One target of one site, in one scope. */
struct branch_target {
    struct key key;
    const struct transfer *transfer; /* one of those that went there */
    uint64_t count;
};

/* Of some sites. */
struct target_sums {
    uint64_t traced; /* transfers whose target is known */
    uint64_t repeats;
    uint64_t sites;   /* those that have a target */
    uint64_t targets; /* each site's distinct ones */
    uint64_t most_targets;
};

struct branch_targets *targets_new(const struct owners *owners, struct planner *planner);
void targets_free(struct branch_targets *targets);

struct target_sums targets_of_row(const struct branch_targets *targets, const struct row *row);
/* Of a row by site, with the hottest at rank 0. NULL if it has no more. */
const struct branch_target *targets_ranked(const struct branch_targets *targets, const struct row *row,
                                           guint rank);
/* Whether some were lost to a full table. */
bool targets_overflowed(const struct branch_targets *targets);

void target_sums_add(struct target_sums *sums, struct target_sums more);

const char *target_file(const struct branch_target *target);
/* As in "main", "main+0x1c" or "libc.so.6+0x2724a". */
void target_append_name(GString *text, const struct recording *recording, const struct branch_target *target,
                        bool demangled);
