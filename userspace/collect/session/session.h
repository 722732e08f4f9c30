/*
 * What an attach and a launch share: the setting up, the sleep in the main loop, and the ending. Both go:
 *
 *     session_new()
 *     session_ebpf_start(), with privileges
 *     session_start(), and arm the first processes or start the command
 *     session_announce()
 *     until the end: session_wait(), answer the processes (answer.h), round_schedule_start_if_due()
 *     lower the gates, and session_finish()
 *
 * A *poll* is the part of the loop that looks for whatever no event announces. It comes about ten times a
 * second.
 */
#pragma once

#include "collect/session/session_state.h"

#include <sys/signalfd.h>

/* Checks the output file and blocks the signals that end a recording. Call it before any thread is made. */
struct session *session_new(const struct record_options *options, GError **error);
/* Without session_finish(), the recording is left as if the collector had been killed. */
void session_free(struct session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* Starts the clock and the threads. Call just before anything can count. See burst_timer_new() for the rest.
 */
void session_start(struct session *session, void (*set_burst)(void *data, uint32_t burst), void *data);
/* Call once everything is being counted. Creates the recording and the ready file, and starts --duration. */
bool session_announce(struct session *session, GError **error);

/* Sleeps until something happens or `until_ns`, and notes which processes have exited. True if it polled. */
bool session_wait(struct session *session, uint64_t until_ns);
/* False if no signal is pending. Those that only concern the collector's own files are handled here. */
bool session_take_signal(struct session *session, struct signalfd_siginfo *signal);
/* Whether --duration is over, or the recording has reached its size cap. */
bool session_is_overdue(const struct session *session);
/* Texts for recording_info.ending. */
const char *session_why_overdue(const struct session *session);
const char *session_why_stopped(struct session *session, int signal);

/* After this, `set_burst` is not called again, so its data may be freed. */
void session_stop_bursts(struct session *session);
/* Call once the gates are down. Takes the last snapshots, and closes the recording. */
bool session_finish(struct session *session, struct moment end, struct record_result *result, GError **error);
/* After session_finish(): fails if --cti worked in no process, or a wanted region was in no module. */
bool session_check_outcome(const struct session *session, GError **error);
