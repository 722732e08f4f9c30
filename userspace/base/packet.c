#include "base/packet.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define RIGHTS_BYTES (PACKET_MAX_DESCRIPTORS * sizeof(int))

ssize_t packet_send(int socket, const void *data, size_t size, const int *fds, unsigned count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RIGHTS_BYTES)] = {0};
    struct iovec contents = {(void *)data, size};
    struct msghdr header = {.msg_iov = &contents,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    struct cmsghdr *rights = (struct cmsghdr *)control;

    *rights = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    if (count)
        memcpy(CMSG_DATA(rights), fds, count * sizeof(int));
    return sendmsg(socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t packet_receive(int socket, void *data, size_t size, int fds[PACKET_MAX_DESCRIPTORS])
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RIGHTS_BYTES)];
    struct iovec contents = {data, size};
    struct msghdr header = {.msg_iov = &contents,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = CMSG_LEN(RIGHTS_BYTES)};
    ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = received > 0 ? CMSG_FIRSTHDR(&header) : NULL;

    for (int i = 0; i < PACKET_MAX_DESCRIPTORS; i++)
        fds[i] = -1;
    if (rights)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return received;
}

void packet_close_all(const int fds[PACKET_MAX_DESCRIPTORS])
{
    for (int i = 0; i < PACKET_MAX_DESCRIPTORS; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

int packet_attachment_new(const void *data, size_t size)
{
    int fd = memfd_create("dbmbpf attachment", MFD_CLOEXEC);

    if (fd < 0 || write(fd, data, size) == (ssize_t)size)
        return fd;
    close(fd);
    return -1;
}

GBytes *packet_attachment_read(int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || status.st_size > PACKET_MAX_ATTACHMENT_BYTES)
        return NULL;
    g_autofree void *data = g_malloc((size_t)status.st_size);

    if (pread(fd, data, (size_t)status.st_size, 0) != status.st_size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), (size_t)status.st_size);
}
