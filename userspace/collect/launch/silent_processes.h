/*
 * Notices the annotated descendants of a launch that never speak up, because they have lost LAUNCH_VARIABLE
 * or cannot reach its files. Only the kernel can tell of those, so it takes privileges.
 */
#pragma once

#include "collect/session/session_state.h"

/* Call before the command is started. */
struct silent_processes *silent_processes_new(struct session *session, GError **error);
void silent_processes_free(struct silent_processes *silent);

/* Call first in each update, */
void silent_processes_take_exits(struct silent_processes *silent);
/* then these as records and messages come (the second returns whether the sender is a descendant), */
void silent_processes_note_mapping(struct silent_processes *silent, const struct new_mapping *mapped);
bool silent_processes_note_message(struct silent_processes *silent, pid_t pid);
/* and this when no message is waiting. */
void silent_processes_count_exited(struct silent_processes *silent);

/* How many there have been. */
unsigned silent_processes_count(struct silent_processes *silent);
/* Those that have only just mapped an annotated file, and so are not among them yet. */
unsigned silent_processes_count_starting(const struct silent_processes *silent);
/* The running descendants of any kind. */
unsigned silent_processes_count_descendants(const struct silent_processes *silent);
