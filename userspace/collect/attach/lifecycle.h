/* x */
#pragma once

#include "collect/attach/discovery_state.h"

/* What led to a process. */
enum found_by {
    FOUND_BY_LISTING,
    FOUND_BY_FORK,
    FOUND_BY_MAPPING,
    FOUND_BY_MOVE
};

/* Moves the marks and the requests on, if it is time. */
void lifecycle_renew_heartbeat(struct discovery *discovery);
/* Counts an annotated process that ended unseen. */
void lifecycle_note_missed(struct discovery *discovery, pid_t pid);

/* All the rest may free the subject. */
void lifecycle_drop(struct discovery *discovery, struct attached_process *attached);
void lifecycle_drop_ended(struct discovery *discovery, struct attached_process *attached);
/* Checks and arms one that is not armed, as far as the phase and its constructors allow. */
void lifecycle_try_arming(struct discovery *discovery, struct attached_process *attached, bool is_new);
void lifecycle_advance(struct discovery *discovery, struct attached_process *attached, bool has_new_mapping);
/* Returns whether an annotated process was there. */
bool lifecycle_look_at(struct discovery *discovery, pid_t pid, enum found_by found_by);
/* Advances those that are due between polls. Returns when the next is. */
uint64_t lifecycle_poll_fast(struct discovery *discovery);
