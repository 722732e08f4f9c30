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
/* With --cti, ends the counting and switches the sites off. Call before the gate is lowered. */
void family_switch_off(struct family *family);
/* After the last update. Fails if no process could be recorded. */
bool family_close(struct family *family, GError **error);
