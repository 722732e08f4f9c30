/*
 * Decides when the store works, and hands it the work.
 *
 * The store's thread writes the recording in rounds (collect/store/store.h). Each round gets a copy of every
 * process's state, so that the main thread can go on answering processes meanwhile.
 */
#pragma once

#include "collect/session/session_state.h"

/* Creates the recording, if there is anything to put in it yet, and waits for that. */
bool round_schedule_write_first(struct session *session, GError **error);
/* Call each time round the main loop. It never waits for the store. False once writing has failed. */
bool round_schedule_start_if_due(struct session *session, GError **error);
/* Makes the next round due now. A round frees the counters of the retired processes. */
void round_schedule_hurry(struct session *session);
/* Waits until the retired processes are stored, which frees their descriptors. */
void round_schedule_flush(struct session *session);
/* Stores the rest and closes the recording. `totals` is filled in after a failure too. */
bool round_schedule_write_last(struct session *session, struct moment end, struct store_totals *totals,
                               GError **error);
