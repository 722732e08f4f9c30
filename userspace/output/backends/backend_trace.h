/* Gives a backend the references of a recording's traces. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"
#include "output/backends/backend_code.h"

/*
 * `regions` is a join by region. Notices about what the trace lacks are added to `remarks`. If the backend
 * itself fails, this sets `complaint` to its message and still returns true.
 */
bool backend_feed_trace(const struct dbmbpf_backend *backend, struct backend_codes *codes,
                        const struct join *regions, struct document *remarks, const char **complaint,
                        GError **error);
