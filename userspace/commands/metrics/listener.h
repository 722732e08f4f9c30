/* The socket of `record --listen`. */
#pragma once

#include "base/error.h"

/*
 * `address` is PORT or :PORT for loopback, or IP:PORT. Returns a listening socket that no launched command
 * inherits, or -1.
 */
int listener_open(const char *address, GError **error);
/* The socket's address, as in "127.0.0.1:9464", with the port that the kernel chose for 0. For g_free(). */
char *listener_address(int listener);
