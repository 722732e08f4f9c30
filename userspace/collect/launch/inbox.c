#include "collect/launch/inbox.h"

#include "collect/workers/remote_fs.h"

#include <sys/socket.h>

/* The most connections that are kept while their senders have not yet got as far as sending. */
#define MAX_SILENT 256

struct inbox {
    struct session *session;
    const int *listeners;
    GArray *connections; /* oldest first */
};

static void close_connection(void *fd)
{
    descriptor_close(fd);
}

struct inbox *inbox_new(struct session *session, const int listeners[LAUNCH_SOCKETS_LISTENERS])
{
    struct inbox *inbox = g_new(struct inbox, 1);

    *inbox = (struct inbox){session, listeners, g_array_new(FALSE, FALSE, sizeof(int))};
    g_array_set_clear_func(inbox->connections, close_connection);
    for (int i = 0; i < LAUNCH_SOCKETS_LISTENERS; i++)
        session_wake_on(session, listeners[i]);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    g_array_unref(inbox->connections);
    g_free(inbox);
}

/* Returns the first descriptor. The buffer's padding has room for a second, which must not be leaked. */
static int take_descriptor(struct msghdr *header)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(header);
    int fds[2] = {-1, -1};

    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof(fds)));
    fds[1] = remote_fs_receive(fds[1]);
    descriptor_close(&fds[1]);
    return remote_fs_receive(fds[0]);
}

/* Returns what recvmsg() does. */
static ssize_t receive(int connection, struct received_message *received)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec contents = {&received->message, sizeof(received->message)};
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
    received->pid = sender.pid;
    received->uid = sender.uid;
    received->fd = take_descriptor(&header);
    if (size != sizeof(received->message))
        received->message = (struct launch_message){0};
    if (size == 0)
        descriptor_close(&received->fd);
    return size;
}

static bool take_oldest(struct inbox *inbox, struct received_message *received)
{
    for (guint i = 0; i < inbox->connections->len;) {
        ssize_t size = receive(g_array_index(inbox->connections, int, i), received);

        /*
         * The kernel looks for a message and then for a hang-up. If the sender did both in between, the
         * connection seems to have closed without a message, so it is read once more.
         */
        if (size == 0)
            size = receive(g_array_index(inbox->connections, int, i), received);
        if (size < 0 && errno == EAGAIN) {
            i++;
            continue;
        }
        if (size > 0) {
            received->connection = g_steal_fd(&g_array_index(inbox->connections, int, i));
            session_stop_waking_on(inbox->session, received->connection);
        }
        g_array_remove_index(inbox->connections, i);
        if (size > 0)
            return true;
    }
    return false;
}

/* A process sends before it connects again, so reading the oldest first keeps its messages in order. */
bool inbox_take(struct inbox *inbox, struct received_message *received)
{
    while (!take_oldest(inbox, received)) {
        int connection = -1;

        for (int i = 0; connection < 0 && i < LAUNCH_SOCKETS_LISTENERS; i++)
            connection = accept4(inbox->listeners[i], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0)
            return false;
        if (inbox->connections->len == MAX_SILENT) {
            g_array_remove_index(inbox->connections, 0);
            loss_counts_add(inbox->session->loss_counts, LOSS_UNREADABLE_PROCESS,
                            "it connected and sent nothing", 1);
        }
        g_array_append_val(inbox->connections, connection);
        session_wake_on(inbox->session, connection);
    }
    return true;
}
