/* A small recording whose figures can be worked out by hand. */
#pragma once

#include "fixture.h"
#include "layout/region.h"
#include "recording/writer.h"

#include <string.h>

#define SAMPLE_PATH "sample.data"
#define REGION(name) region_hash(name, strlen(name))

/* The module's counters. */
enum sample_counter {
    COUNTER_SCALE_CALLS,  /* scale: a push, a loop, a pop and a ret */
    COUNTER_SCALE_PASSES, /* its loop: 3 instructions, 8 bytes read and 8 written */
    COUNTER_COPY_CALLS,   /* copy: a jump to memcpy */
    COUNTER_COPY_LENGTH,
    COUNTER_NAMESAKE_CALLS, /* a second function named scale: ret */
    COUNTER_ASSEMBLY_CALLS, /* assembly: a rep without a length site, and ret */
    SAMPLE_COUNTERS,
};

enum sample_set {
    SET_MAIN = 1, /* thread 101 */
    SET_OUTER,
    SET_OUTER_INNER,
    SET_WORKER, /* thread 102 */
    SET_WORKER_INNER,
};

/*
 * Writes the sample to SAMPLE_PATH and commits it, but does not finish it. Its clock runs at 2 GHz. With
 * `whole`, code outside regions counts too.
 */
struct recording_writer *sample_start(bool whole, bool store_module);
/*
 * The same process and module, but no counts. Threads have ids from 1 and tids from 101, and each has an
 * empty root set with its own id. With `notes_only` the module has just `scale`, without a twin.
 */
struct recording_writer *sample_start_empty(struct recording_info info, uint32_t threads, bool whole,
                                            bool notes_only);
void sample_finish(struct recording_writer *writer);
/*
 * Runs SQL on the file. It first turns it into format 1, without checksums, so that the change is not
 * noticed.
 */
void sample_alter(const char *sql);

/* The bytes of the module's ELF file. */
GByteArray *sample_elf(bool notes_only);

/* Stores a module's notes and code, without lines. */
bool sample_store_module(struct recording_writer *writer, uint32_t module, struct image *image,
                         GError **error);
