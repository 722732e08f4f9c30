/* The losses that the collector itself notices. Any thread may add to them. */
#pragma once

#include "recording/losses.h"
#include "recording/writer.h"

struct tally *tally_new(void);
void tally_free(struct tally *tally);

/* `name` is static, from recording/losses.h. `detail` may be NULL. */
void tally_add(struct tally *tally, const char *name, const char *detail, uint64_t count);
void tally_write(struct tally *tally, struct recording_writer *writer);
/* For the next file, which has only what was not written yet, and a word on the causes that may last. */
void tally_restart(struct tally *tally);
/* Whether any of them leaves the counts incomplete. */
bool tally_spoils_counts(struct tally *tally);
