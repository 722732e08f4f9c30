/*
 * Cuts what a process counts into pieces (struct recording_piece). If all its twins keep the clock, its
 * threads do that themselves, and this empties their rings. Otherwise it reads their counters at each tick.
 */
#pragma once

#include "collect/snapshot_parts.h"

/* What has been cut of one process. */
struct cutter *cutter_new(void);
void cutter_free(struct cutter *cutter);
/* For the next file. It goes by ticks from then on, since what a ring tells next began in the last file. */
void cutter_restart(struct cutter *cutter);

/* Whether it has rings to empty, as far as is known. */
bool cutter_has_rings(const struct cutter *cutter);
/* `is_last`: nothing more will be learnt about the process. */
void cutter_cut(struct cutter *cutter, struct snapshot *snapshot, bool is_tick, bool is_last);
