/*
 * Combines recordings into one, for `dbmbpf merge`.
 *
 * There may be thousands of inputs, so only one is open at a time, and each is read twice. The first pass
 * reads what each input is, and settles what the whole will be (plan.h). The second copies the rows (copy.h).
 * Errors name the input.
 */
#pragma once

#include "base/error.h"

typedef struct merge Merge;

struct merge *merge_new(void);
/* Drops what merge_finish() has not completed. */
void merge_free(struct merge *merge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merge, merge_free)

/* The first pass, for one input. */
bool merge_add(struct merge *merge, const char *path, GError **error);
/* After at least one merge_add(). `output`: as for recording_writer_open(). */
bool merge_start(struct merge *merge, const char *output, GError **error);
/* The second pass. Call it for each input in order, from 0. */
bool merge_copy(struct merge *merge, guint index, GError **error);
bool merge_finish(struct merge *merge, GError **error);

/* How many sources, or single collectors' recordings, the result holds. */
guint merge_source_count(const struct merge *merge);
/* Sentences about what was left out or changed. */
const GPtrArray *merge_remarks(const struct merge *merge);
