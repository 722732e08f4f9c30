/* Copies one input into a merged recording. Private to this folder. */
#pragma once

#include "recording/merge/plan.h"
#include "recording/sqlite/schema.h"
#include "recording/writer.h"

struct merge {
    struct merge_plan plan;
    struct recording_writer *writer;
    GHashTable *modules;           /* see merged_modules_new() */
    uint32_t last_id[TABLE_COUNT]; /* the last id given out in each table */
};

/* `planned` is one of the plan's inputs. Errors do not name it. */
bool merge_copy_input(struct merge *merge, const struct recording *planned, GError **error);
