#include "collect/mailbox.h"

#include "collect/served.h"

#include <sys/socket.h>

/* Connections whose sender has not yet got as far as sending. */
#define MAX_SILENT 256

struct mailbox {
    struct session *session;
    const int *listeners;
    GArray *connections; /* oldest first */
};

static void close_connection(void *fd)
{
    descriptor_close(fd);
}

struct mailbox *mailbox_new(struct session *session, const int listeners[RENDEZVOUS_LISTENERS])
{
    struct mailbox *mailbox = g_new(struct mailbox, 1);

    *mailbox = (struct mailbox){session, listeners, g_array_new(FALSE, FALSE, sizeof(int))};
    g_array_set_clear_func(mailbox->connections, close_connection);
    for (int i = 0; i < RENDEZVOUS_LISTENERS; i++)
        session_watch(session, listeners[i]);
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    g_array_unref(mailbox->connections);
    g_free(mailbox);
}

/* Keeps the first descriptor. The buffer's padding has room for a second. */
static int take_descriptor(struct msghdr *header)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(header);
    int fds[2] = {-1, -1};

    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof(fds)));
    fds[1] = served_receive(fds[1]);
    descriptor_close(&fds[1]);
    return served_receive(fds[0]);
}

/* Returns what recvmsg() does. */
static ssize_t receive(int connection, struct letter *letter)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec contents = {&letter->message, sizeof(letter->message)};
    struct msghdr header = {
        .msg_iov = &contents,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    struct ucred sender = {.uid = (uid_t)-1};
    ssize_t size = recvmsg(connection, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);

    if (size < 0)
        return size;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &sender, &(socklen_t){sizeof(sender)});
    letter->pid = sender.pid;
    letter->uid = sender.uid;
    letter->fd = take_descriptor(&header);
    if (size != sizeof(letter->message))
        letter->message = (struct launch_message){0};
    if (size == 0)
        descriptor_close(&letter->fd);
    return size;
}

static bool take_oldest(struct mailbox *mailbox, struct letter *letter)
{
    for (guint i = 0; i < mailbox->connections->len;) {
        ssize_t size = receive(g_array_index(mailbox->connections, int, i), letter);

        /* The kernel looks at the queue and then for a hang-up, so a sender can do both in between. */
        if (size == 0)
            size = receive(g_array_index(mailbox->connections, int, i), letter);
        if (size < 0 && errno == EAGAIN) {
            i++;
            continue;
        }
        g_array_remove_index(mailbox->connections, i);
        if (size > 0)
            return true;
    }
    return false;
}

/* A process sends before it connects again, so reading the oldest first keeps its messages in order. */
bool mailbox_take(struct mailbox *mailbox, struct letter *letter)
{
    while (!take_oldest(mailbox, letter)) {
        int connection = -1;

        for (int i = 0; connection < 0 && i < RENDEZVOUS_LISTENERS; i++)
            connection = accept4(mailbox->listeners[i], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0)
            return false;
        if (mailbox->connections->len == MAX_SILENT) {
            g_array_remove_index(mailbox->connections, 0);
            tally_add(mailbox->session->tally, LOSS_UNREADABLE_PROCESS, "it connected and sent nothing", 1);
        }
        g_array_append_val(mailbox->connections, connection);
        session_watch(mailbox->session, connection);
    }
    return true;
}
