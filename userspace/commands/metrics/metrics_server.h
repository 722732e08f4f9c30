/*
 * The HTTP server of `record --listen`, which serves the totals of a recording that is being written.
 *
 * One thread has the file read again and again, and prepares the response. Another hands that out. So a
 * scrape never waits for the file or the collector, and a slow client holds up neither of them.
 */
#pragma once

#include "base/error.h"

typedef struct metrics_server MetricsServer;

/* Serves the recording that is about to begin at `path`. The server's threads block all signals. */
struct metrics_server *metrics_server_start(const char *address, const char *path, GError **error);
void metrics_server_stop(struct metrics_server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MetricsServer, metrics_server_stop)
