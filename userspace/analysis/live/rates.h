/* What `dbmbpf top` shows: how fast a follower's totals rose between two readings. */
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

/* For each column, and then NULL. Their first letters differ. */
extern const char *const rate_column_names[RATE_COLUMN_COUNT + 1];

typedef struct rates Rates;

struct rates *rates_new(void);
void rates_free(struct rates *rates);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rates, rates_free)

/* False, with the rates as they were, unless more than `least_ns` have been recorded since the last time. */
bool rates_update(struct rates *rates, const struct live_totals *live, uint64_t least_ns);
/* A title, one table and notices. It lasts until the next update. */
struct document *rates_document(const struct rates *rates, const struct live_totals *live,
                                enum rate_column order);
