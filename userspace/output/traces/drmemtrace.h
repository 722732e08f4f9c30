/* A trace as DynamoRIO's drcachesim reads it: a folder with a file for each thread. */
#pragma once

#include "analysis/trace/reference_batch.h"

typedef struct drmemtrace Drmemtrace;

/* Makes the folder if it is missing. Fails if it holds anything, since drcachesim would read that too. */
struct drmemtrace *drmemtrace_open(const char *folder, const struct recording *recording, GError **error);
/* Also removes the files, unless drmemtrace_finish() succeeded. */
void drmemtrace_free(struct drmemtrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Drmemtrace, drmemtrace_free)

bool drmemtrace_write(struct drmemtrace *trace, const struct thread *thread,
                      const struct reference_batch *batch, GError **error);
bool drmemtrace_finish(struct drmemtrace *trace, GError **error);
