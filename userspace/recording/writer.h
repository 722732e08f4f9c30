/*
 * Writes a recording. Nothing is visible to readers, or survives a kill, until it is committed.
 *
 * The caller numbers processes, threads and sets: from 1 up, each kind unique in the whole recording.
 * A `put` replaces what was put before under the same key, so pass running totals. The first failure
 * sticks: later calls do nothing, and the next commit reports it.
 */
#pragma once

#include "elf/image.h"
#include "recording/records.h"

/* SQLite holds no row above 10^9 bytes. */
#define RECORDING_MAX_MODULE_BYTES (928U << 20)

typedef struct recording_writer RecordingWriter;

/*
 * `path` is an empty file that the caller made, with the owner and mode (0600) that it should have. Until
 * the writer is finished, PATH-wal and PATH-shm stand beside it, with the same owner and mode. A path
 * with a symbolic link anywhere in it is refused. With NULL it writes a nameless file in the temporary
 * folder, for recording_copy().
 */
struct recording_writer *recording_writer_open(const char *path, const struct recording_info *info,
                                               GError **error);
bool recording_commit(struct recording_writer *writer, GError **error);
/* In bytes, with what is not committed yet. */
uint64_t recording_size(struct recording_writer *writer);
/*
 * Commits, and removes the two files beside the recording. It marks the recording as finished, unless it is a
 * merge with an unfinished source. Nothing can be put afterwards.
 */
bool recording_finish(struct recording_writer *writer, GError **error);
/*
 * Writes a complete copy to `path`, which is absolute and an empty file as above. Call it straight after a
 * commit or the finish.
 */
bool recording_copy(struct recording_writer *writer, const char *path, GError **error);
/* Moves the writer into the copy that recording_copy() has just made. Nothing may have been put since. */
bool recording_enter_file(struct recording_writer *writer, const char *path, GError **error);
/*
 * Moves the writer into a nameless copy, straight after a commit or the finish. The old file and those beside
 * it are left as they are.
 */
bool recording_leave_file(struct recording_writer *writer, GError **error);
/* Reads the whole file, to find out whether someone else has written over it. */
bool recording_is_sound(struct recording_writer *writer);
/* Drops what was not committed. */
void recording_writer_free(struct recording_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RecordingWriter, recording_writer_free)

/* Renames a recording, with the files that a killed collector left beside it. */
bool recording_rename(const char *from, const char *to, GError **error);
/* Removes a recording, with the files beside it. */
void recording_remove(const char *path);

void recording_put_info(struct recording_writer *writer, const struct recording_info *info);
/* Only for merging. */
void recording_put_source(struct recording_writer *writer, const struct recording_source *source);
/* At most RECORDING_MAX_EVENTS, numbered from 1. */
void recording_put_event(struct recording_writer *writer, const struct recording_event *event);
/* The name of a region that is named at run time, and so is in no note. The first name for a hash stays. */
void recording_put_name(struct recording_writer *writer, uint64_t region, const char *name);
void recording_put_process(struct recording_writer *writer, const struct recording_process *process);
void recording_put_thread(struct recording_writer *writer, const struct recording_thread *thread);
/* `latencies`: HISTOGRAM_BUCKETS counts of time stamp counter cycles, or NULL. */
void recording_put_set(struct recording_writer *writer, const struct recording_set *set,
                       const __u64 *latencies);
/* What the BPF maps hold for a set. `latencies`: HISTOGRAM_BUCKETS counts of nanoseconds. */
void recording_put_probes(struct recording_writer *writer, uint32_t set, uint64_t entries,
                          const __u64 *latencies);
/* `counters`: the set's copy of the module's whole counter section. */
void recording_put_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                            const __u64 *counters, size_t count);
/* The same, as recording/sparse.h encodes them. */
void recording_put_sparse_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                                   GBytes *values);
/*
 * `process` is 0 for a loss of the whole recording. For `name`, see recording/losses.h. `detail` may be NULL,
 * and is part of the key. A count of 0 is not stored.
 */
void recording_put_loss(struct recording_writer *writer, uint32_t process, const char *name,
                        const char *detail, uint64_t count);
/* The same in a merged recording, where `process` is 0 for a loss of the whole source. */
void recording_put_source_loss(struct recording_writer *writer, uint32_t source, uint32_t process,
                               const char *name, const char *detail, uint64_t count);

/* Unlike a `put`, this adds to the count that is stored for the same place. */
void recording_add_ticks(struct recording_writer *writer, const struct recording_ticks *ticks);

/* The caller numbers transfers, from 1 up. */
void recording_put_transfer(struct recording_writer *writer, const struct recording_transfer *transfer);
/*
 * Add pieces roughly in the order of their ends, and before the counters that include them are put. For
 * `changes`, see recording/piece_changes.h.
 */
void recording_add_piece(struct recording_writer *writer, const struct recording_piece *piece,
                         const GByteArray *changes);

/*
 * These store traces, for recording/traces.h to read. `slot` is the set's number in its arena. Streams are
 * numbered from 0.
 */
void recording_add_slot(struct recording_writer *writer, uint32_t set, uint32_t slot);
void recording_add_load(struct recording_writer *writer, const struct recording_load *load);
void recording_put_stream(struct recording_writer *writer, uint32_t stream, uint32_t thread, uint64_t gaps);
void recording_add_frame(struct recording_writer *writer, const struct recording_frame *frame,
                         const void *data);

/*
 * Lists a module, and returns its number. The same image_identity() always gets the same number. This is
 * cheap, and the contents can follow when they have been read.
 */
uint32_t recording_add_module(struct recording_writer *writer, const char *identity, const char *path);
void recording_put_contents(struct recording_writer *writer, uint32_t module, GBytes *notes, GBytes *code,
                            GBytes *lines);
/* Makes a new writer give each module the number that `earlier` did. Call it before any module is added. */
void recording_number_modules_as(struct recording_writer *writer, const struct recording_writer *earlier);
