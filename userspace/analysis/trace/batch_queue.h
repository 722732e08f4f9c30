/* Takes batches to a consumer on a thread of its own, so that decoding and simulation overlap. */
#pragma once

#include "analysis/trace/reference_batch.h"

typedef struct batch_queue BatchQueue;

/* The consumer's stretches have no `module`, since the collector may have freed that. */
struct batch_queue *batch_queue_new(reference_consumer *consume, void *data);
/* Before the decoder is freed. */
void batch_queue_free(struct batch_queue *batch_queue);

/* `data` is the conveyor. The first call starts the thread, which has the caller's signal mask. */
reference_consumer batch_queue_take;
/* Waits until all has been consumed. */
bool batch_queue_finish(struct batch_queue *batch_queue, GError **error);
