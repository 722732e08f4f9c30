/* A timer that sends SIGALRM over and over, to interrupt a program at any instruction. */
#pragma once

#include <stddef.h>
#include <sys/time.h>

static inline void start_timer(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/*
 * A handler calls this once it has had enough signals. On a slow machine the next signal is due before the
 * handler returns, and the code that it interrupted might never run again to stop the timer.
 */
static inline void stop_timer(void)
{
    start_timer(0);
}
