/*
 * The rows that one process's threads and sets have in the current file.
 *
 * An arena numbers its threads and slots for itself, and keeps those of earlier recordings. A recording
 * numbers them across all processes, and should hold only the ones that did something. So a thread or a set
 * gets its row and its number when something first refers to it.
 */
#pragma once

#include "collect/snapshot/arena_view.h"

struct set_row {
    struct recording_set record; /* as it was last written */
    uint64_t stats_digest;       /* of the struct arena_set_stats that `record` was made from */
    uint64_t probe_entries;
    __u64 *probe_latencies; /* HISTOGRAM_BUCKETS counts; NULL until a probe fires */
};

struct process_rows *process_rows_new(void);
void process_rows_free(struct process_rows *rows);
/* Call when a rotation has opened the next file, which has no rows yet. */
void process_rows_begin_file(struct process_rows *rows);
/* Roughly the bytes of the collector's memory that the rows take. */
uint64_t process_rows_memory(const struct process_rows *rows);

/* Writes the thread's row if it is new or has changed. Returns the thread's number in the recording. */
uint32_t process_rows_put_thread(struct process_rows *rows, const struct arena_view *view, uint32_t owner);
/* Returns 0 if the thread has no row. */
uint32_t process_rows_find_thread(const struct process_rows *rows, uint32_t owner);

/*
 * Returns the set's row. If it has none, this writes one, after those of its thread and the enclosing sets.
 */
struct set_row *process_rows_need_set(struct process_rows *rows, const struct arena_view *view,
                                      uint32_t slot);
bool process_rows_has_set(const struct process_rows *rows, uint32_t slot);

bool process_rows_follow_rotation(const struct process_rows *rows);
/* Whether the set's region was open when the file before this one ended. */
bool process_rows_was_open_at_rotation(const struct process_rows *rows, uint32_t slot);
