/*
 * Sums the results of a simulation into the rows of a report.
 *
 * The rows are those of an ordinary join, so that they have a report's names, keys and counted instructions.
 * The cache figures lie beside them, in a list that is keyed by row.
 */
#pragma once

#include "analysis/cachesim/simulation.h"
#include "analysis/join/join.h"

/* The results for one row of the join. */
struct cache_figures {
    struct key key;
    uint64_t total[CACHE_COUNTS]; /* with the regions inside it */
    uint64_t self[CACHE_COUNTS];
    const struct working_set
        *working_set; /* the simulation's own if the row has only one, or else `merged` */
    struct working_set merged;
};

struct cache_rows {
    const struct cache_config *model;
    struct join *join;
    struct keyed_list figures;     /* by row */
    uint64_t counts[CACHE_COUNTS]; /* of the whole simulation, less the warm-up */
    uint64_t unplaced; /* accesses that are in no row, since the recording lacks their set or code */
};

/* Takes over the join, and gives it a row for everything that was simulated. */
struct cache_rows *cache_rows_new(struct join *join, const struct cache_simulation *simulation,
                                  const struct traces *traces);
void cache_rows_free(struct cache_rows *rows);

/* The figures of one of the join's rows, or NULL if none of its code was simulated. */
const struct cache_figures *cache_rows_find(const struct cache_rows *rows, const struct row *row);
