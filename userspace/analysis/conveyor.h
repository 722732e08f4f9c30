/* Takes batches to a consumer on a thread of its own, so that decoding and simulation overlap. */
#pragma once

#include "analysis/references.h"

typedef struct conveyor Conveyor;

/* The consumer's stretches have no `module`, since the collector may have freed that. */
struct conveyor *conveyor_new(reference_consumer *consume, void *data);
/* Before the decoder is freed. */
void conveyor_free(struct conveyor *conveyor);

/* `data` is the conveyor. The first call starts the thread, which has the caller's signal mask. */
reference_consumer conveyor_take;
/* Waits until all has been consumed. */
bool conveyor_finish(struct conveyor *conveyor, GError **error);
