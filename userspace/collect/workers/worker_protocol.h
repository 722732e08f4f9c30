/*
 * The messages between the collector, the server and a worker.
 *
 * The collector sends the server a struct worker_job, and with it a socket for the replies and then the job's
 * files. On that socket the worker sends WORKER_STARTED, any number of WORKER_PROGRESS, perhaps a
 * WORKER_FILE, and one final reply, which `size` bytes follow. If the job repeats, each byte from the
 * collector then asks for another run and another final reply.
 */
#pragma once

#include "base/packet.h"
#include "collect/workers/worker_job.h"

G_STATIC_ASSERT(1 + WORKER_FILES <= PACKET_MAX_DESCRIPTORS);

enum worker_reply_kind {
    WORKER_STARTED, /* comes with the worker's pidfd */
    WORKER_PROGRESS,
    WORKER_FILE, /* comes with a descriptor */
    /* The final replies: */
    WORKER_OUTPUT,
    WORKER_ERROR,
    WORKER_OUT_OF_TIME,
    WORKER_OUT_OF_MEMORY,
};

struct worker_reply {
    uint32_t kind;
    uint32_t code; /* of an error */
    uint64_t size; /* of the output, or of the error's message */
    uint64_t cpu_ns;
};
