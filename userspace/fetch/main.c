/*
 * lib/dbmbpf/debug-fetcher, which gets a debug file from the servers in DEBUGINFOD_URLS. It is a program of
 * its own so that it can run without privileges, and so that no other has to load the libraries for HTTP.
 *
 * Its argument is a build ID. If it finds the file, it sends a descriptor over its standard output, a socket.
 */
#include "base/packet.h"

#include <elfutils/debuginfod.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    debuginfod_client *client = argc == 2 ? debuginfod_begin() : NULL;
    int file = client ? debuginfod_find_debuginfo(client, (const unsigned char *)argv[1], 0, NULL) : -1;

    return file >= 0 && packet_send(STDOUT_FILENO, "", 1, &file, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
