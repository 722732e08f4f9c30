/* Takes the messages of launched processes from the socket. Those of one process come in the order sent. */
#pragma once

#include "collect/launch/launch_sockets.h"
#include "collect/session/session_state.h"

struct received_message {
    struct launch_message message; /* all zero if it had another size */
    pid_t pid;
    uid_t uid;
    int fd; /* the receiver's to close; -1 if none came */
};

/* The session wakes whenever there is something to take. */
struct inbox *inbox_new(struct session *session, const int listeners[LAUNCH_SOCKETS_LISTENERS]);
void inbox_free(struct inbox *inbox);

/* False if nothing is waiting. */
bool inbox_take(struct inbox *inbox, struct received_message *received);
