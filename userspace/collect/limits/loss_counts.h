/*
 * Counts the losses that the collector itself notices, as opposed to those that a process notes in its arena.
 * Any thread may call these functions.
 */
#pragma once

#include "recording/losses.h"
#include "recording/writer.h"

struct loss_counts *loss_counts_new(void);
void loss_counts_free(struct loss_counts *loss_counts);

/* `name` is one of the constants in recording/losses.h. `detail` may be NULL. A count of 0 adds nothing. */
void loss_counts_add(struct loss_counts *loss_counts, const char *name, const char *detail, uint64_t count);
void loss_counts_write(struct loss_counts *loss_counts, struct recording_writer *writer);
/*
 * Call at a rotation. The next file gets only the counts that were not written yet, and a LOSS_EARLIER for
 * each earlier loss whose effect may last.
 */
void loss_counts_begin_file(struct loss_counts *loss_counts);
/* Whether any of them leaves the counts incomplete. */
bool loss_counts_spoils_counts(struct loss_counts *loss_counts);
