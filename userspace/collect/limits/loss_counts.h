/* The losses that the collector itself notices. Any thread may add to them. */
#pragma once

#include "recording/losses.h"
#include "recording/writer.h"

struct loss_counts *loss_counts_new(void);
void loss_counts_free(struct loss_counts *loss_counts);

/* `name` is static, from recording/losses.h. `detail` may be NULL. */
void loss_counts_add(struct loss_counts *loss_counts, const char *name, const char *detail, uint64_t count);
void loss_counts_write(struct loss_counts *loss_counts, struct recording_writer *writer);
/* For the next file, which has only what was not written yet, and a word on the causes that may last. */
void loss_counts_restart(struct loss_counts *loss_counts);
/* Whether any of them leaves the counts incomplete. */
bool loss_counts_spoils_counts(struct loss_counts *loss_counts);
