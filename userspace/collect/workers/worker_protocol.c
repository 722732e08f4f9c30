#include "collect/workers/worker_protocol.h"

#include <string.h>
#include <sys/socket.h>

#define RIGHTS_BYTES (WORKER_MAX_DESCRIPTORS * sizeof(int))

ssize_t worker_send(int socket, const void *data, size_t size, const int *fds, unsigned count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RIGHTS_BYTES)] = {0};
    struct iovec contents = {(void *)data, size};
    struct msghdr header = {.msg_iov = &contents,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    struct cmsghdr *rights = (struct cmsghdr *)control;

    *rights = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, count * sizeof(int));
    return sendmsg(socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t worker_receive(int socket, void *data, size_t size, int fds[WORKER_MAX_DESCRIPTORS])
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RIGHTS_BYTES)];
    struct iovec contents = {data, size};
    struct msghdr header = {.msg_iov = &contents,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = CMSG_LEN(RIGHTS_BYTES)};
    ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = received > 0 ? CMSG_FIRSTHDR(&header) : NULL;

    for (int i = 0; i < WORKER_MAX_DESCRIPTORS; i++)
        fds[i] = -1;
    if (rights)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return received;
}
