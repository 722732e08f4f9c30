/*
 * Takes one process of an attach through its stages, and counts the loss wherever it drops out:
 *
 *     found      it has mapped an annotated module
 *     started    a constructor has run, so its control block is known
 *     checked    nothing stands against recording it (attached_process.h)
 *     armed      it has the request, and is answered (attached_handshake.h)
 *     dropped    it has ended, left the scope or failed, or the recording is over
 */
#pragma once

#include "collect/attach/discovery_state.h"

enum found_by {
    FOUND_BY_LISTING,
    FOUND_BY_FORK,
    FOUND_BY_MAPPING,
    FOUND_BY_MOVE
};

/* Moves the exec marks and the requests' heartbeats on, if it is time. Call it often during slow work. */
void lifecycle_renew_heartbeat(struct discovery *discovery);
/* Counts an annotated process that ended before it could be armed. */
void lifecycle_note_missed(struct discovery *discovery, pid_t pid);

/* Detaches from a process and forgets it. This and all functions below may free the attached_process. */
void lifecycle_drop(struct discovery *discovery, struct attached_process *attached);
/* The same for a process that has exited, or started another program. */
void lifecycle_drop_ended(struct discovery *discovery, struct attached_process *attached);
/*
 * Takes an unarmed process as far as the phase and its constructors allow. See attached_check() for `is_new`.
 */
void lifecycle_try_arming(struct discovery *discovery, struct attached_process *attached, bool is_new);
/* Takes whichever step is next: dropping, answering or arming. */
void lifecycle_advance(struct discovery *discovery, struct attached_process *attached, bool has_new_mapping);
/* Scans a watched process, known or not, and advances it. Returns whether it is an annotated process. */
bool lifecycle_look_at(struct discovery *discovery, pid_t pid, enum found_by found_by);
/* Advances the processes whose fast poll is due. Returns when the next one is, in ns. */
uint64_t lifecycle_poll_fast(struct discovery *discovery);
