/* Feeds the rows of the join, and the intervals, to a user's library. Its side is include/dbmbpf_backend.h.
 */
#pragma once

#include "analysis/table/document.h"
#include "dbmbpf_backend.h"
#include "recording/reader.h"

struct backend_library {
    const char *path;
    const char *(*start)(struct dbmbpf_backend *backend);
};

/* It is never unloaded. */
bool backend_load(const char *path, struct backend_library *library, GError **error);

/* Returns the notices that a report would have, or NULL. `argument` may be NULL. */
struct document *backend_run(const struct backend_library *library, const char *argument,
                             const struct recording *recording, GError **error);
