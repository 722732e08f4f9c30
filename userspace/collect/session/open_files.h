/*
 * Keeps the collector within its limit on open files. Each process and module holds several descriptors. It
 * is better to refuse one more process, and say so, than to have any open() fail halfway through a recording.
 */
#pragma once

#include "collect/session/session_state.h"

/* Raises the soft limit to the hard one. `inherited` gets the limits as they were. */
void open_files_raise_limit(struct rlimit *inherited);
/* Fails unless the descriptors suffice for `count` more processes. It may wait for the store to free some. */
bool open_files_make_room(struct session *session, unsigned count, GError **error);
