/*
 * The thread of `dbmbpf top` that reads the recording again and again and shows its rates. The main thread
 * meanwhile runs the collector, or just waits if another process writes the recording.
 */
#pragma once

#include "analysis/live/rates.h"

struct top_settings {
    const char *path;
    bool is_own;   /* this process writes the recording, which may not exist yet */
    bool is_batch; /* print one table after another, without curses */
    uint64_t refresh_ns;
    uint64_t count; /* of tables; 0 for no limit */
    enum rate_column order;
};

/*
 * Starts the thread, and blocks in the caller the signals that end a recording. When the thread ends, as when
 * the user quits, it sends the process SIGUSR1, which is one of them.
 */
struct top_thread *top_thread_start(const struct top_settings *settings);
/* Waits for one of the signals that end a recording. */
void top_thread_wait(void);
/*
 * Ends the thread, restores the terminal and frees `top`. If this process writes the recording, finish that
 * first.
 */
bool top_thread_stop(struct top_thread *top, GError **error);
