/*
 * The modules of a merged recording. Many inputs hold the same build, so each build is stored once, and the
 * other copies of it are not even read. Private to this folder.
 */
#pragma once

#include "recording/reader.h"
#include "recording/writer.h"

struct merged_module {
    uint32_t id;
    bool is_stored;
    /* If its contents are stored: */
    int64_t lines_size;
    uint32_t block_count;
    uint64_t counter_count;
};

/* An empty table of struct merged_module, by identity. */
GHashTable *merged_modules_new(void);

/*
 * Adds the modules of `input`, which was read without their contents. Returns the struct merged_module for
 * each, by its index. Errors do not name the input.
 */
GPtrArray *merged_modules_add(GHashTable *modules, struct recording_writer *writer,
                              const struct recording *input, GError **error);
