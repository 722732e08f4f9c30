/* Gives a backend the references of a recording's traces. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"
#include "output/backends/backend_code.h"

/* `regions` is by region. What is missing goes to `remarks`, and the backend's message, if any, to
 * `complaint`. */
bool backend_feed_trace(const struct dbmbpf_backend *backend, struct backend_codes *codes,
                        const struct join *regions, struct document *remarks, const char **complaint,
                        GError **error);
