/*
 * A row of a join, which holds the sums for one owner and one place, and how far its counts can be trusted.
 */
#pragma once

#include "analysis/counts/estimate.h"
#include "analysis/counts/owners.h"
#include "analysis/counts/plan.h"

/* The metrics that are given with an error. */
enum {
    SPREAD_INSTRUCTIONS,
    SPREAD_READ_BYTES,
    SPREAD_WRITTEN_BYTES,
    SPREAD_BYTES,
    SPREAD_COUNT
};
static const enum metric spread_metrics[SPREAD_COUNT] = {METRIC_INSTRUCTIONS, METRIC_READ_BYTES,
                                                         METRIC_WRITTEN_BYTES, METRIC_BYTES};

struct row {
    struct key key;
    const struct owner *owner;
    const struct place *place;
    struct spread *spreads; /* one for each of `spread_metrics`; NULL if nothing in the row was estimated */
    bool lacks_other_code;  /* it stands for code that may have run and was not counted */
    uint64_t total[QUANTITY_COUNT]; /* by enum metric and enum quantity */
    uint64_t self[]; /* like `total` without the nested regions; it exists only in a grouping by region */
};

/* Where a row's counts come from. */
enum basis {
    BASIS_COUNTED,
    BASIS_ESTIMATED,
    /* These have no counts: */
    BASIS_NOT_REACHED, /* no sample reached the row */
    BASIS_NOT_COUNTED, /* the code has no twin */
};

enum basis row_basis(const struct recording *recording, const struct row *row);

static inline bool basis_has_counts(enum basis basis)
{
    return basis <= BASIS_ESTIMATED;
}

/* Whether nothing was estimated or lost in the modules that were counted. */
static inline bool row_is_counted_exactly(const struct recording *recording, const struct row *row)
{
    return row->total[QUANTITY_INEXACT] == 0 && row_basis(recording, row) == BASIS_COUNTED;
}

static inline bool row_is_exact(const struct recording *recording, const struct row *row)
{
    return row_is_counted_exactly(recording, row) && !row->lacks_other_code;
}

/*
 * Returns the half-width of the 95% interval of spread_metrics[index], or a negative number if it is unknown.
 */
double row_error(const struct recording *recording, const struct row *row, int index);

/* Returns METRIC_READ_BYTES or METRIC_WRITTEN_BYTES, with the bytes that copies moved in that direction. */
static inline uint64_t row_bytes_with_copies(const struct row *row, enum metric direction)
{
    return row->total[direction] +
           row->total[direction == METRIC_READ_BYTES ? METRIC_COPY_READ_BYTES : METRIC_COPY_WRITTEN_BYTES];
}

/* Rounds an estimate to the nearest count that a row can hold. */
static inline uint64_t round_count(double value)
{
    return value > 0 ? (uint64_t)MIN(value + 0.5, 0x1p63) : 0;
}
