/* What `dbmbpf top` shows: how fast the live totals rose between two updates. */
#pragma once

#include "analysis/live/live_totals.h"
#include "analysis/table/document.h"

enum rate_column {
    RATE_BYTES,
    RATE_INSTRUCTIONS,
    RATE_ENTRIES,
    RATE_TIME,
    RATE_PROGRAM,
    RATE_REGION,
    RATE_COLUMN_COUNT,
};

/* The name of each column, and then NULL. Their first letters differ, so a letter can choose one. */
extern const char *const rate_column_names[RATE_COLUMN_COUNT + 1];

typedef struct rates Rates;

struct rates *rates_new(void);
void rates_free(struct rates *rates);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rates, rates_free)

/*
 * Works out new rates if more than `least_ns` have been recorded since they were last worked out. Otherwise
 * it keeps the old rates, and returns false.
 */
bool rates_update(struct rates *rates, const struct live_totals *live, uint64_t least_ns);
/* Returns a new document with one table, sorted by `order`. It must not be used after the next update. */
struct document *rates_document(const struct rates *rates, const struct live_totals *live,
                                enum rate_column order);
