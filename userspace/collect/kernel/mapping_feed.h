/*
 * Tells of each file that any process maps as code. These are perf's mmap records, which unlike a hook in
 * the kernel's own functions are the same on every kernel, and allowed wherever ticks are.
 */
#pragma once

#include "collect/system/proc.h"

struct new_mapping {
    pid_t pid;
    uint64_t time_ns;
    struct mapping mapping;
    char *path; /* as the process saw it */
};

struct mapping_feed *mapping_feed_new(GError **error);
void mapping_feed_free(struct mapping_feed *feed);

/* Readable when there is something to take. */
int mapping_feed_fd(const struct mapping_feed *feed);
/* For a processor that has come online: see collect/kernel/cpu_events.h. The next take counts as an overflow.
 */
void mapping_feed_note_new_cpu(struct mapping_feed *feed);
/* The struct new_mapping since the last call, oldest first. Sets `overflowed` if some are missing. */
GArray *mapping_feed_take(struct mapping_feed *feed, bool *overflowed);

/* An O_PATH descriptor of the file, or -1. It may work even if the process has ended. */
int new_mapping_open(const struct new_mapping *mapped);
