/* Calls that may never return, made in a child process that can be abandoned. */
#pragma once

struct errand {
    /* Runs in the child, where only `fd` is open. Returns a descriptor, or -1 with errno set. */
    int (*job)(const struct errand *errand);
    int fd;
    const char *path;
};

/* An O_PATH descriptor of the job's result, or -1 with errno set: ETIMEDOUT if it stalls or takes too long.
 */
int errand_run(const struct errand *errand);
/* For a long job, to show that it has not stalled. */
void errand_progress(void);

/* Closes `fd`, and leaves any waiting for its file system to a child. */
void errand_close(int fd);
