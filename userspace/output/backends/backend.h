/*
 * Runs a backend: a user's shared library that analyses a recording. It is given the regions, blocks,
 * intervals and trace, as far as it has callbacks for them. include/dbmbpf_backend.h is the library's side.
 */
#pragma once

#include "analysis/table/document.h"
#include "dbmbpf_backend.h"
#include "recording/reader.h"

struct backend_library {
    const char *path;
    const char *(*start)(struct dbmbpf_backend *backend);
};

/* Loads the library and checks its version. It is never unloaded. */
bool backend_load(const char *path, struct backend_library *library, GError **error);

/*
 * Returns a document with the notices that a report would have, or NULL on failure. `argument` is the text of
 * --backend-arg, or NULL.
 */
struct document *backend_run(const struct backend_library *library, const char *argument,
                             const struct recording *recording, GError **error);
