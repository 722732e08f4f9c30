/*
 * Serves the totals of a recording that is being written. One thread has the file read and prepares the page,
 * and another hands that out, so a scrape waits for neither the file nor the collector, and they not for a
 * scrape.
 */
#pragma once

#include "base/error.h"

typedef struct metrics_server MetricsServer;

/* For the recording that is about to begin at `path`. Its threads take no signals. */
struct metrics_server *metrics_server_start(const char *address, const char *path, GError **error);
void metrics_server_stop(struct metrics_server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MetricsServer, metrics_server_stop)
