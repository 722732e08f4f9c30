/*
 * Receives the messages of launched processes from the sockets. Each message comes on its own connection,
 * since a process keeps no descriptor open. Those of one process are still delivered in the order sent.
 */
#pragma once

#include "collect/launch/launch_sockets.h"
#include "collect/session/session_state.h"

struct received_message {
    struct launch_message message; /* all zeros if it had the wrong size */
    pid_t pid;                     /* the sender's, by the kernel's word, as is the user */
    uid_t uid;
    /* Both are for the caller to close: */
    int fd; /* -1 if none came */
    int connection;
};

/* The session wakes whenever there is something to take. */
struct inbox *inbox_new(struct session *session, const int listeners[LAUNCH_SOCKETS_LISTENERS]);
void inbox_free(struct inbox *inbox);

/* False if nothing is waiting. */
bool inbox_take(struct inbox *inbox, struct received_message *received);
