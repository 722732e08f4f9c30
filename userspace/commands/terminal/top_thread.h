/* The thread of `dbmbpf top` that follows the recording and shows its rates. */
#pragma once

#include "analysis/live/rates.h"

struct top_settings {
    const char *path;
    bool is_own; /* this process writes it; otherwise it must be there */
    bool is_batch;
    uint64_t refresh_ns;
    uint64_t count; /* of tables; 0 for no limit */
    enum rate_column order;
};

/*
 * Blocks the signals that end a recording in the calling thread too. When the view is over by itself, it
 * sends the process SIGUSR1.
 */
struct top_view *top_view_start(const struct top_settings *settings);
/* Waits for one of those signals. */
void top_view_wait(void);
/* Gives the terminal back. Call it once an own recording is finished. */
bool top_view_stop(struct top_view *view, GError **error);
