/*
 * Notices the annotated descendants of a launch that never speak up, because they have lost LAUNCH_VARIABLE
 * or cannot reach its files. Only the kernel can tell of those, so it takes privileges.
 */
#pragma once

#include "collect/session.h"

/* Call before the command is started. */
struct strays *strays_new(struct session *session, GError **error);
void strays_free(struct strays *strays);

/* Call first in each update, */
void strays_listen(struct strays *strays);
/* then these as records and messages come (the second returns whether the sender is a descendant), */
void strays_note_mapping(struct strays *strays, const struct new_mapping *news);
bool strays_note_message(struct strays *strays, pid_t pid);
/* and this when no message is waiting. */
void strays_settle(struct strays *strays);

/* How many there have been. */
unsigned strays_count(struct strays *strays);
/* Those that have only just mapped an annotated file, and so are not among them yet. */
unsigned strays_count_starting(const struct strays *strays);
/* The running descendants of any kind. */
unsigned strays_count_descendants(const struct strays *strays);
