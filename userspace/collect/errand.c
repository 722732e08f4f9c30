#include "collect/errand.h"

#include "collect/descriptor.h"
#include "collect/moment.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define STALL_LIMIT (2 * NS_PER_SECOND)
#define TIME_LIMIT (20 * NS_PER_SECOND)
#define STILL_WORKING INT_MIN

static int answers = -1; /* in the child */
static GArray *unreaped; /* of pid_t */

/* Never waits: a child that is stuck in the kernel outlives even SIGKILL. */
static void reap(pid_t child)
{
    if (!unreaped)
        unreaped = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_array_append_val(unreaped, child);
    for (guint i = unreaped->len; i-- > 0;) {
        if (waitpid(g_array_index(unreaped, pid_t, i), NULL, WNOHANG | __WALL) != 0)
            g_array_remove_index_fast(unreaped, i);
    }
}

/* A descriptor's number, a negated errno value, or STILL_WORKING. */
static void answer(int number)
{
    (void)!write(answers, &number, sizeof(number));
}

void errand_progress(void)
{
    answer(STILL_WORKING);
}

/* A stuck child must not keep the uprobes, the locks or the user's pipes. */
static _Noreturn void run_child(const struct errand *errand, pid_t parent)
{
    unsigned low = (unsigned)MIN(errand->fd, answers);
    unsigned high = (unsigned)MAX(errand->fd, answers);

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(1);
    close_range(0, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, UINT_MAX, 0);

    int result = errand->job(errand);
    answer(result < 0 ? -errno : result);
    /* The parent opens the result through /proc. */
    for (;;)
        pause();
}

static int await_answer(int pipe)
{
    uint64_t deadline = now_ns() + TIME_LIMIT;
    int number = STILL_WORKING;

    while (number == STILL_WORKING) {
        struct pollfd readable = {.fd = pipe, .events = POLLIN};

        if (now_ns() >= deadline || poll(&readable, 1, STALL_LIMIT / NS_PER_MS) != 1)
            return -ETIMEDOUT;
        if (read(pipe, &number, sizeof(number)) != sizeof(number))
            return -EIO;
    }
    return number;
}

int errand_run(const struct errand *errand)
{
    pid_t parent = getpid();
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    g_auto(Descriptor) pipe = ends[0];
    answers = ends[1];
    pid_t child = fork();
    if (child == 0)
        run_child(errand, parent);
    descriptor_close(&answers);
    if (child < 0)
        return -1;

    int result = await_answer(pipe);
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", child, result);
    int handle = result >= 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    int number = result >= 0 ? errno : -result;
    kill(child, SIGKILL);
    reap(child);
    errno = number;
    return handle;
}

/*
 * The child shares the table of descriptors, from which the kernel takes `fd` before it tells the file
 * system. We wait just for that, or the next errand's child would inherit it.
 */
void errand_close(int fd)
{
    dev_t device = descriptor_device(fd);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, 0);

    if (child <= 0)
        close(fd);
    if (child == 0)
        _exit(0);
    if (child < 0)
        return;
    for (uint64_t deadline = now_ns() + STALL_LIMIT; descriptor_device(fd) == device && now_ns() < deadline;)
        g_usleep(100);
    reap(child);
}
