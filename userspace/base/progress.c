#include "base/progress.h"

#include "base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define REDRAW_US 100000

static _Thread_local struct progress *outermost; /* the one that is shown */
static _Thread_local bool drawn;
static bool muted;

/* False also for a process that the shell runs in the background, which must keep off the terminal. */
static bool owns_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    return isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           (foreground < 0 || foreground == getpgrp());
}

void status_line_show(const char *text)
{
    struct winsize window = {0};

    if (!owns_terminal())
        return;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, ERASE_LINE "%.*s", window.ws_col ? window.ws_col - 1 : -1, text);
    drawn = true;
}

void status_line_erase(void)
{
    if (drawn && owns_terminal())
        fputs(ERASE_LINE, stderr);
    drawn = false;
}

static void draw(const struct progress *progress)
{
    g_autofree char *amount =
        progress->total
            ? g_strdup_printf("%.0f%%", MIN(100, 100 * (double)progress->done / (double)progress->total))
            : text_count((double)progress->done);
    g_autofree char *line = g_strconcat(progress->what, ": ", amount, NULL);
    g_autofree char *printable = text_printable(line);

    status_line_show(printable);
}

struct progress progress_begin(const char *what, uint64_t total)
{
    return (struct progress){what, total, 0, g_get_monotonic_time() + PROGRESS_DELAY_US};
}

void progress_step(struct progress *progress)
{
    int64_t now = g_get_monotonic_time();

    progress->done++;
    if (!outermost)
        outermost = progress;
    if (muted || now < outermost->due_us)
        return;
    outermost->due_us = now + REDRAW_US;
    draw(outermost);
}

void progress_end(struct progress *progress)
{
    if (progress != outermost)
        return;
    outermost = NULL;
    status_line_erase();
}

void progress_mute(void)
{
    muted = true;
    status_line_erase();
}
