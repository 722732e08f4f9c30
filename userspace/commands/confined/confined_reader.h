/*
 * A recording holds its targets' notes and code, so root must not decode it. A confined reader does that in a
 * worker (collect/workers/worker.h) that stays for further readings, and is replaced if it crashes or passes
 * a limit.
 *
 * The worker can open nothing. Nor may the caller open the file for it: it may be the writer, and closing any
 * descriptor of a file drops all of a process's locks on it. So for each reading a second, brief worker opens
 * the files, read-only, and sends them straight to the first.
 */
#pragma once

#include "analysis/live/live_totals.h"
#include "collect/workers/worker.h"

typedef struct confined_reader ConfinedReader;

/* `run` starts with confined_reader_receive(), and has `name` as its job's text. */
struct confined_reader *confined_reader_new(worker_function *run, const char *name);
void confined_reader_free(struct confined_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ConfinedReader, confined_reader_free)

/* The output of `run` for the recording at `path`, which is no symbolic link. Errors do not name the file. */
GBytes *confined_reader_read(struct confined_reader *reader, const char *path, uint64_t argument,
                             GError **error);
/* Whether the last reading cost the worker its life, rather than ending with an answer or an error. */
bool confined_reader_has_died(const struct confined_reader *reader);
/* For another thread: after this long, readings fail at once. */
void confined_reader_stop(struct confined_reader *reader, unsigned seconds);

/* In the worker. */
bool confined_reader_receive(const struct worker_job *job, struct recording_descriptors *descriptors,
                             uint64_t *argument, GError **error);

/* A follower whose readings come from `*reader`, which is made here and must outlast it. */
struct live_totals *confined_live_totals_new(const char *path, int64_t since_us,
                                             struct confined_reader **reader);
