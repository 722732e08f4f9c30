/*
 * The part of a session that needs privileges: the BPF programs, the perf events that make ticks, and the
 * feed of new mappings. An attach cannot do without them. A launch can, and then has only exact counts.
 */
#pragma once

#include "collect/session/session_state.h"

/* Loads the BPF programs and starts the events. If only the clock fails, it notes why and succeeds. */
bool session_ebpf_start(struct session *session, enum watch_scope scope, uint64_t cgroup_id, GError **error);
/* Takes the programs and probes out of the kernel. After session_finish() it may be called early. */
void session_ebpf_free(struct session *session);

/* Puts in the recording why it has no ticks. */
void session_ebpf_explain_no_ticks(struct session *session, const GError *reason);
/* Call at SIGIO. Detaches the probes from files that someone is about to write to, and counts the loss. */
void session_ebpf_release_for_writers(struct session *session);
