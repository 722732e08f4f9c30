/* A small recording whose figures can be worked out by hand. */
#pragma once

#include "fixture.h"
#include "layout/region.h"
#include "recording/writer.h"

#include <string.h>

#define SAMPLE_PATH "sample.data"
#define REGION(name) region_hash(name, strlen(name))

/* The module's counters. */
enum sample_slot {
    SLOT_SCALE_CALLS, /* scale: 1 push, then 3 instructions, 8 bytes read and 8 written a pass, then pop and
                         ret */
    SLOT_SCALE_PASSES,
    SLOT_COPY_CALLS, /* copy: a jump to memcpy */
    SLOT_COPY_LENGTH,
    SLOT_NAMESAKE_CALLS, /* a second function named scale: ret */
    SLOT_ASSEMBLY_CALLS, /* assembly: a rep without a length site, and ret */
    SAMPLE_SLOTS,
};

enum sample_set {
    SET_MAIN = 1, /* thread 101 */
    SET_OUTER,
    SET_OUTER_INNER,
    SET_WORKER, /* thread 102 */
    SET_WORKER_INNER,
};

/* Committed, and not finished. The time stamp counter runs at 2 GHz. */
struct recording_writer *sample_start(bool whole, bool store_module);
/* The same process and module, with threads 101 up and an empty root set for each, numbered like it.
 * `notes_only`: a module with just `scale`. */
struct recording_writer *sample_start_empty(struct recording_info info, uint32_t threads, bool whole,
                                            bool notes_only);
void sample_finish(struct recording_writer *writer);
/* Turns the file into format 1, without checksums, so that the change passes for what was recorded. */
void sample_alter(const char *sql);

/* An executable like the module. */
GByteArray *sample_elf(bool notes_only);

/* Its notes and code, without lines. */
bool sample_store_module(struct recording_writer *writer, uint32_t module, struct image *image,
                         GError **error);
