/* Stores each build once, and reads no copy of it but the one that it stores. Private to this folder. */
#pragma once

#include "recording/reader.h"
#include "recording/writer.h"

struct merged_module {
    uint32_t id;
    bool is_stored;
    /* If it is: */
    int64_t lines_size;
    uint32_t block_count;
    uint64_t slot_count;
};

/* By identity. */
GHashTable *merged_modules_new(void);

/* `input` was read without contents. Gives a merged module for each of its own. Errors do not name it. */
GPtrArray *merged_modules_add(GHashTable *modules, struct recording_writer *writer,
                              const struct recording *input, GError **error);
