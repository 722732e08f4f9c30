/* Takes the messages of launched processes from the socket. Those of one process come in the order sent. */
#pragma once

#include "collect/rendezvous.h"
#include "collect/session.h"

struct letter {
    struct launch_message message; /* all zero if it had another size */
    pid_t pid;
    uid_t uid;
    int fd; /* the receiver's to close; -1 if none came */
};

/* The session wakes whenever there is something to take. */
struct mailbox *mailbox_new(struct session *session, const int listeners[RENDEZVOUS_LISTENERS]);
void mailbox_free(struct mailbox *mailbox);

/* False if nothing is waiting. */
bool mailbox_take(struct mailbox *mailbox, struct letter *letter);
