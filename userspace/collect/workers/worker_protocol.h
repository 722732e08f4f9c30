/*
 * The collector sends the server a struct worker_job, with a socket for the replies and then the job's files.
 * The worker sends its pidfd, perhaps some progress and a file, and one last reply that bytes follow.
 * If its job repeats, a byte from the collector then asks for the next such reply.
 */
#pragma once

#include "collect/workers/worker.h"

#include <sys/types.h>

#define WORKER_MAX_DESCRIPTORS (1 + WORKER_FILES)

enum worker_reply_kind {
    WORKER_STARTED,
    WORKER_PROGRESS,
    WORKER_FILE,
    /* The last: */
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

/* As sendmsg() and recvmsg(). The second sets those of `fds` that did not come to -1. */
ssize_t worker_send(int socket, const void *data, size_t size, const int *fds, unsigned count);
ssize_t worker_receive(int socket, void *data, size_t size, int fds[WORKER_MAX_DESCRIPTORS]);

/* Forks a worker for each job, until the collector closes its end. */
_Noreturn void worker_serve(int requests);
