/* The messages that a launched process sends to its collector; layout/control.h has the protocol. The runtime
 * keeps no descriptor open, so each message has a connection of its own. */
#pragma once

#include "state/module.h"
#include "state/process.h"
#include "system/linkage.h"

#include <sys/socket.h>

/* Room for the control message that carries one descriptor. */
union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* Joins the two parts of a path. False if that is too long. */
bool launch_set_path(struct sockaddr_un *address, const char *prefix, const char *suffix)
    RUNTIME_PRIVATE(launch_set_path);
/* Returns a descriptor, or -1. */
long launch_connect(const struct sockaddr_un *address) RUNTIME_PRIVATE(launch_connect);

/* `file` goes along unless it is negative. */
bool launch_send_packet(long connection, const void *data, size_t size, long file)
    RUNTIME_PRIVATE(launch_send_packet);
/* Returns the descriptor that came with it, or one of these. Each signal starts the time limit anew. */
long launch_receive_packet(long connection, void *data, size_t size) RUNTIME_PRIVATE(launch_receive_packet);
#define LAUNCH_NO_DESCRIPTOR (-1)
#define LAUNCH_NO_ANSWER (-2)
#define LAUNCH_TIMED_OUT (-3)

/* These two return whether the message was sent. */
bool launch_send_process(struct runtime_process *process, long arena_file)
    RUNTIME_PRIVATE(launch_send_process);
bool launch_send_module(struct runtime_process *process, const struct runtime_module *module)
    RUNTIME_PRIVATE(launch_send_module);
/* Says why the process cannot count. If a forked child cannot send that, it counts a loss in its parent's
 * arena. */
void launch_send_failure(struct runtime_process *process) RUNTIME_PRIVATE(launch_send_failure);
void launch_send_no_page(struct runtime_process *process) RUNTIME_PRIVATE(launch_send_no_page);
void launch_ask_for_allowance(struct runtime_process *process) RUNTIME_PRIVATE(launch_ask_for_allowance);

/* ---- Only for the dispatcher ---- */

/* A translated process waits for so many time limits, since without an answer it is counted no further. */
#define PATIENT_TIMEOUTS 10

void launch_send_file(struct runtime_process *process, long file);
/* Sends a message about the calling thread, and waits for the answer. It never gives LAUNCH_TIMED_OUT. */
long launch_ask(struct runtime_process *process, enum launch_event event, long file);
