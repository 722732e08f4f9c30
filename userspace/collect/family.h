/* The annotated descendants of a launched command, known from their messages. */
#pragma once

#include "collect/rendezvous.h"
#include "collect/session.h"

struct family *family_new(struct session *session, struct rendezvous *rendezvous);
void family_free(struct family *family);

/* Takes up the waiting messages and retires the processes that have ended. False if more are waiting. */
bool family_update(struct family *family, bool polled);
/* For processes that dared not send any. */
void family_refuse_filtered(struct family *family, unsigned count);
/* The descendants that are running, as of the last update. The last two also know of those without notes. */
unsigned family_count_annotated(const struct family *family);
unsigned family_count_descendants(struct family *family);
bool family_has_descendants(struct family *family);
/* With --cti, ends the counting and switches the sites off. Call before the gate is lowered. */
void family_switch_off(struct family *family);
/* After the last update. Fails if no process could be recorded. */
bool family_close(struct family *family, GError **error);
