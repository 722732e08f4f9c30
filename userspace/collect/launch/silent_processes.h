/*
 * Notices the annotated descendants of a launch that never speak up, because they have lost LAUNCH_VARIABLE
 * or cannot reach its files. Only the kernel can tell of those, so it takes privileges.
 */
#pragma once

#include "collect/session/session.h"

/* Call before the command is started. */
struct silent_processes *silent_processes_new(struct session *session, GError **error);
void silent_processes_free(struct silent_processes *silent_processes);

/* Call first in each update, */
void silent_processes_listen(struct silent_processes *silent_processes);
/* then these as records and messages come (the second returns whether the sender is a descendant), */
void silent_processes_note_mapping(struct silent_processes *silent_processes, const struct new_mapping *news);
bool silent_processes_note_message(struct silent_processes *silent_processes, pid_t pid);
/* and this when no message is waiting. */
void silent_processes_settle(struct silent_processes *silent_processes);

/* How many there have been. */
unsigned silent_processes_count(struct silent_processes *silent_processes);
/* Those that have only just mapped an annotated file, and so are not among them yet. */
unsigned silent_processes_count_starting(const struct silent_processes *silent_processes);
/* The running descendants of any kind. */
unsigned silent_processes_count_descendants(const struct silent_processes *silent_processes);
