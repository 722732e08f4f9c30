/* Messages with descriptors, between dbmbpf's own processes over Unix sockets. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#define PACKET_MAX_DESCRIPTORS 5
#define PACKET_MAX_ATTACHMENT_BYTES (1L << 30)

/* sendmsg(), which never waits, and recvmsg(). Each entry of `fds` for which none arrives is set to -1. */
ssize_t packet_send(int socket, const void *data, size_t size, const int *fds, unsigned count);
ssize_t packet_receive(int socket, void *data, size_t size, int fds[PACKET_MAX_DESCRIPTORS]);
void packet_close_all(const int fds[PACKET_MAX_DESCRIPTORS]);

/* Bytes that are too many for a message go with it as a memfd. These give -1 and NULL on failure. */
int packet_attachment_new(const void *data, size_t size);
GBytes *packet_attachment_read(int fd);
