/*
 * Cuts what a process counts into pieces (struct recording_piece). If all its twins keep the clock, its
 * threads do that themselves, and this empties their rings. Otherwise it reads their counters at each tick.
 */
#pragma once

#include "collect/snapshot/snapshot_parts.h"

/* What has been cut of one process. */
struct delta_builder *delta_builder_new(void);
void delta_builder_free(struct delta_builder *delta_builder);
/* For the next file. It goes by ticks from then on, since what a ring tells next began in the last file. */
void delta_builder_restart(struct delta_builder *delta_builder);

/* Whether it has rings to empty, as far as is known. */
bool delta_builder_has_rings(const struct delta_builder *delta_builder);
/* `is_last`: nothing more will be learnt about the process. */
void delta_builder_cut(struct delta_builder *delta_builder, struct snapshot *snapshot, bool is_tick,
                       bool is_last);
