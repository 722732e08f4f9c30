/*
 * Combines recordings in two rounds, with one input open at a time: the first reads what each is, and settles
 * what the whole will be; the second copies their rows. Errors name the input.
 */
#pragma once

#include "base/error.h"

typedef struct merge Merge;

struct merge *merge_new(void);
/* Drops what merge_finish() has not completed. */
void merge_free(struct merge *merge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merge, merge_free)

bool merge_add(struct merge *merge, const char *path, GError **error);
/* After at least one merge_add(). `output`: as for recording_writer_open(). */
bool merge_start(struct merge *merge, const char *output, GError **error);
/* For each input in turn, from 0. */
bool merge_copy(struct merge *merge, guint index, GError **error);
bool merge_finish(struct merge *merge, GError **error);

/* How many collectors' recordings it holds. */
guint merge_source_count(const struct merge *merge);
/* Sentences about what was left out or changed. */
const GPtrArray *merge_remarks(const struct merge *merge);
