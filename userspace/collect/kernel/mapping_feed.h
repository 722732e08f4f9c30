/*
 * Tells of each file that any process on the machine maps as code.
 *
 * That is how the collector hears of an exec or a dlopen. It uses perf's mmap records rather than a BPF hook
 * in the kernel's own functions, since they are the same on every kernel and are allowed wherever ticks are.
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
/*
 * Call when a processor has come online (cpu_events.h). It had no buffer, so the next take reports an
 * overflow.
 */
void mapping_feed_note_new_cpu(struct mapping_feed *feed);
/* The struct new_mapping since the last call, oldest first. Sets `overflowed` if some are missing. */
GArray *mapping_feed_take(struct mapping_feed *feed, bool *overflowed);

/* An O_PATH descriptor of the mapped file, or -1. It often works even if the process has ended. */
int new_mapping_open(const struct new_mapping *mapped);
