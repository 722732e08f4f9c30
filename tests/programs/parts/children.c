/*
 * Starts children in every way. "child WAY ENTRIES ENDING" starts one that enters "work" so often,
 * and answers with its PID when it has ended. With the ending "obey", the child first answers with its own
 * PID, and then takes commands.
 */
#define _GNU_SOURCE
#include "../puppet.h"
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child's orders are its arguments, whether or not it is a new program. */
enum {
    PROGRAM,
    ENTRIES,
    ENDING,
    PIPE, /* for its PID; the pipe closes when it ends, even if it is no longer our child */
    ORDER_COUNT
};

static int live(void *argument)
{
    char **orders = argument;
    pid_t pid = getpid();

    work(strtol(orders[ENTRIES], NULL, 10));
    REQUIRE(write((int)strtol(orders[PIPE], NULL, 10), &pid, sizeof pid) == sizeof pid);
    if (is(orders[ENDING], "obey")) {
        answer(pid);
        obey();
    } else if (is(orders[ENDING], "exit")) {
        exit(0);
    } else if (is(orders[ENDING], "kill")) {
        kill(pid, SIGKILL);
    }
    _exit(0);
}

static char *own_path;

__attribute__((constructor)) static void follow_orders(int count, char **arguments)
{
    own_path = arguments[0];
    if (count == ORDER_COUNT)
        live(arguments);
}

static pid_t start_copy(const char *way, char **orders)
{
    static _Alignas(16) char stack[1 << 18];
    pid_t child;

    if (is(way, "clone"))
        return clone(live, stack + sizeof stack, SIGCHLD, orders);
    if (is(way, "_Fork"))
        child = _Fork();
    else if (is(way, "raw-clone"))
        child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    else
        child = fork();
    if (child != 0)
        return child;
    if (is(way, "daemon") && (setsid() < 0 || fork() != 0))
        _exit(0);
    if (is(way, "fork-exec"))
        REQUIRE(execv(own_path, orders) == 0);
    return live(orders);
}

/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork): it is under test */
NOINLINE static pid_t start_by_vfork(char **orders, long entries_before_exec)
{
    pid_t child = vfork();

    if (child == 0) {
        work(entries_before_exec);
        execv(own_path, orders);
        _exit(1);
    }
    return child;
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */

static pid_t spawn(char **arguments, char **environment)
{
    pid_t child;

    REQUIRE(posix_spawn(&child, arguments[0], NULL, NULL, arguments, environment) == 0);
    return child;
}

static pid_t start(const char *way, char **orders)
{
    char *script[] = {"/bin/sh", "-c",      "\"$@\" || true", "sh", own_path,
                      orders[1], orders[2], orders[3],        NULL};

    if (is(way, "vfork") || is(way, "busy-vfork"))
        return start_by_vfork(orders, is(way, "busy-vfork"));
    if (is(way, "posix_spawn"))
        return spawn(orders, environ);
    if (is(way, "shell"))
        return spawn(script, environ);
    if (is(way, "no-environment"))
        return spawn(orders, (char *[]){NULL});
    if (is(way, "exec"))
        REQUIRE(execv(own_path, orders) == 0);
    return start_copy(way, orders);
}

static long have_child(const char *text)
{
    char way[20], entries[20], ending[20], descriptor[20];
    char *orders[] = {own_path, entries, ending, descriptor, NULL};
    int ends[2], status;
    pid_t pid;

    REQUIRE(sscanf(text, "%19s %19s %19s", way, entries, ending) == 3 && pipe(ends) == 0);
    snprintf(descriptor, sizeof descriptor, "%d", ends[1]);
    pid_t child = start(way, orders);

    close(ends[1]);
    REQUIRE(child > 0 && read(ends[0], &pid, sizeof pid) == sizeof pid && read(ends[0], &status, 1) == 0);
    close(ends[0]);
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(status == 0 || (is(ending, "kill") && status == SIGKILL));
    return pid;
}

/* Only as the first process of a PID namespace of the test's own. */
static long choose_next_pid(long pid)
{
    REQUIRE(getpid() == 1 || getppid() == 1);
    FILE *file = fopen("/proc/sys/kernel/ns_last_pid", "w");

    REQUIRE(file && fprintf(file, "%ld", pid - 1) > 0 && fclose(file) == 0);
    return 0;
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "next-pid"))
        return choose_next_pid(number);
    if (is(command, "chroot"))
        return chroot(text) || chdir("/");
    REQUIRE(is(command, "child"));
    return have_child(text);
}
