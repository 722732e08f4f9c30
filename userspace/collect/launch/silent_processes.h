/*
 * Notices the annotated descendants of a launch that never send a message, because they have lost
 * LAUNCH_VARIABLE or cannot reach its files. They cannot be counted, but the recording should say that they
 * ran.
 *
 * A process is silent if it maps an annotated file and exits without a message. Only the kernel can tell of
 * that, so this takes privileges.
 */
#pragma once

#include "collect/session/session_state.h"

/* Call before the command is started. */
struct silent_processes *silent_processes_new(struct session *session, GError **error);
void silent_processes_free(struct silent_processes *silent);

/* Call first in each update. The messages of a process that has exited by now are all in the inbox. */
void silent_processes_take_exits(struct silent_processes *silent);
/* Call these two as mappings and messages come. The second returns whether the sender is a descendant. */
void silent_processes_note_mapping(struct silent_processes *silent, const struct new_mapping *mapped);
bool silent_processes_note_message(struct silent_processes *silent, pid_t pid);
/* Call when the inbox is empty. Those that have exited, and have sent nothing, are now known to be silent. */
void silent_processes_count_exited(struct silent_processes *silent);

/* How many silent processes there have been, including those that still run. */
unsigned silent_processes_count(struct silent_processes *silent);
/* How many have only just mapped an annotated file, and so do not count as silent yet. */
unsigned silent_processes_count_starting(const struct silent_processes *silent);
/* The running descendants of any kind. */
unsigned silent_processes_count_descendants(const struct silent_processes *silent);
