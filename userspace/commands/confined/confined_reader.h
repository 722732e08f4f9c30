/*
 * Reads a recording in a worker (collect/workers/worker.h). A recording holds the notes and code of other
 * users' programs, so root must not decode it. The worker stays for further readings, and is replaced if it
 * crashes or passes a limit.
 *
 * The worker can open nothing. Nor may the caller open the file for it: the caller may be the file's writer,
 * and closing any descriptor of a file drops all of a process's locks on it. So for each reading a second,
 * brief worker opens the files, read-only, and sends them straight to the first.
 */
#pragma once

#include "analysis/live/live_totals.h"
#include "collect/workers/worker.h"

typedef struct confined_reader ConfinedReader;

/*
 * The worker calls `run` for each reading, with `name` as its job's text. `run` starts with
 * confined_reader_receive().
 */
struct confined_reader *confined_reader_new(worker_function *run, const char *name);
void confined_reader_free(struct confined_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ConfinedReader, confined_reader_free)

/*
 * Returns the output of `run` for the recording at `path`, which must not be a symbolic link. `argument` is
 * passed on to the worker. Errors do not name the file.
 */
GBytes *confined_reader_read(struct confined_reader *reader, const char *path, uint64_t argument,
                             GError **error);
/* Whether the worker died in the last reading, rather than giving an answer or an error. */
bool confined_reader_has_died(const struct confined_reader *reader);
/* After so many seconds, the current reading and all later ones fail at once. Any thread may call this. */
void confined_reader_stop(struct confined_reader *reader, unsigned seconds);

/* In the worker: gets the recording's descriptors, and the `argument` of confined_reader_read(). */
bool confined_reader_receive(const struct worker_job *job, struct recording_descriptors *descriptors,
                             uint64_t *argument, GError **error);

/* Live totals whose readings come from a new reader. The caller frees `*reader`, after the totals. */
struct live_totals *confined_live_totals_new(const char *path, int64_t since_us,
                                             struct confined_reader **reader);
