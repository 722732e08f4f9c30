/*
 * A line on standard error that says how far long work has come. It appears only on a terminal, and only
 * once the work has taken a while:
 *
 *     g_auto(Progress) progress = progress_begin("merging", files->len);
 *     for (...)
 *         progress_step(&progress);
 *
 * If one job runs inside another, the one that took a step first is shown.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_DELAY_US 500000

typedef struct progress {
    const char *what;
    uint64_t total; /* of steps; 0 if that is not known */
    uint64_t done;
    int64_t due_us; /* the monotonic time at which to draw next */
} Progress;

struct progress progress_begin(const char *what, uint64_t total);
void progress_step(struct progress *progress);
/* Erases the line. May be called again, and on a struct of zeros. */
void progress_end(struct progress *progress);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Progress, progress_end)

/* Stops showing progress, for a command that writes to the terminal while it works. */
void progress_mute(void);

/* The line itself, which is cut to the terminal's width. Erase it before printing anything else. */
void status_line_show(const char *text);
void status_line_erase(void);
