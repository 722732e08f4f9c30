/*
 * Takes batches to a consumer on a thread of its own, so that decoding and simulation overlap. Batches are
 * copied into a few large buffers that go back and forth, so the threads seldom have to synchronize.
 */
#pragma once

#include "analysis/trace/reference_batch.h"

typedef struct batch_queue BatchQueue;

/* The subblocks that the consumer gets have no `module`, since the collector may have freed it by then. */
struct batch_queue *batch_queue_new(reference_consumer *consume, void *data);
/* Call this before freeing the decoder, whose references and fetches the consumer may still be reading. */
void batch_queue_free(struct batch_queue *queue);

/* `data` is the queue. The first call starts the thread, which inherits the caller's signal mask. */
reference_consumer batch_queue_take;
/* Waits until every batch has been consumed. Fails if the consumer did. */
bool batch_queue_finish(struct batch_queue *queue, GError **error);
