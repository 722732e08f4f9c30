/* The live totals as the text that Prometheus scrapes. */
#pragma once

#include "analysis/live/live_totals.h"

enum metrics_dialect {
    DIALECT_OPENMETRICS,
    DIALECT_PROMETHEUS, /* the older text format, which names a counter's family differently */
    DIALECT_COUNT,
};

const char *openmetrics_content_type(enum metrics_dialect dialect);
/* Returns the body of a response. `failed_reads` is how often the recording could not be read. */
GBytes *openmetrics_write(const struct live_totals *live, uint64_t failed_reads,
                          enum metrics_dialect dialect);
