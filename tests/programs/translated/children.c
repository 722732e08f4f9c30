/* Threads, children and the programs that they start. */
#include "scenario.h"

#include <dirent.h>
#include <sched.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/user.h>

extern const char __executable_start[], etext[];

static void *exec_self(void *scenario)
{
    execl(arguments[0], arguments[0], scenario, NULL);
    _exit(1);
}

/* The test compares this with a plain run's. */
SCENARIO(surroundings)
{
    DIR *folder = opendir("/proc/self/fd");
    char text[256] = "";
    sigset_t mask;

    for (struct dirent *entry; (entry = readdir(folder));)
        puts(entry->d_name);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    REQUIRE(readlink("/proc/self/exe", text, sizeof text - 1) > 0 && sigprocmask(0, NULL, &mask) == 0);
    printf("%s %s %lx\n", text, (char *)getauxval(AT_EXECFN), *(long *)&mask);
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(text, sizeof text, status);) {
        if (strstr(text, "Name") || strstr(text, "TracerPid") || strstr(text, "Threads") ||
            strstr(text, "SigIgn"))
            fputs(text, stdout);
    }
    REQUIRE(wait(NULL) < 0 && errno == ECHILD);
}

SCENARIO(forks)
{
    for (int i = 0; i < 10; i++) {
        pid_t child = i % 2 ? fork() : vfork();

        if (child == 0 && i % 3)
            exec_self("nothing");
        if (child == 0)
            _exit(0);
        REQUIRE(status_of(child) == 0);
    }
}

static void *spawn_some(void *unused)
{
    pid_t child;

    for (int i = 0; i < 5; i++) {
        REQUIRE(posix_spawn(&child, arguments[0], NULL, NULL, (char *[]){"", "nothing", NULL}, NULL) == 0);
        REQUIRE(status_of(child) == 0);
        REQUIRE(posix_spawn(&child, "/no/such/file", NULL, NULL, arguments, NULL) == ENOENT);
    }
    return NULL;
}

SCENARIO(spawns)
{
    pthread_t thread = start(spawn_some, NULL);

    spawn_some(NULL);
    pthread_join(thread, NULL);
    REQUIRE(system("exit 3") == 3 << 8);
}

SCENARIO(exec_from_thread)
{
    pthread_join(start(exec_self, "surroundings"), NULL);
}

SCENARIO(failed_execs)
{
    REQUIRE(close(creat("empty", 0700)) == 0 && close(creat("unrunnable", 0600)) == 0);
    REQUIRE(execl("empty", "", NULL) < 0 && errno == ENOEXEC);
    REQUIRE(execl("unrunnable", "", NULL) < 0 && errno == EACCES);
    REQUIRE(execl(".", "", NULL) < 0 && errno == EACCES);
    REQUIRE(syscall(SYS_execve, 8, NULL, NULL) < 0 && errno == EFAULT);
    surroundings();
}

SCENARIO(exec_by_descriptor)
{
    fexecve(open(arguments[0], O_RDONLY | O_CLOEXEC), (char *[]){"", "nothing", NULL}, environ);
    _exit(1);
}

SCENARIO(find_no_descriptors)
{
    for (int file = 0; file < 100; file++)
        REQUIRE(fcntl(file, F_GETFD) < 0);
}

SCENARIO(closed_descriptors)
{
    for (int file = 0; file < 100; file++)
        close(file);
    forks();
    exec_self("find_no_descriptors");
}

SCENARIO(detached)
{
    int ends[2];

    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        REQUIRE(setsid() > 0 && daemon(0, 0) == 0);
        exec_self("nothing");
    }
    REQUIRE(close(ends[1]) == 0 && read(ends[0], &(char){0}, 1) == 0);
}

static void *give_back(void *value)
{
    return value;
}

SCENARIO(short_threads)
{
    for (char *round = NULL; round < (char *)500; round++) {
        pthread_t threads[6];
        void *result;

        for (int i = 0; i < 6; i++)
            threads[i] = start(give_back, round);
        for (int i = 0; i < 6; i++)
            REQUIRE(pthread_join(threads[i], &result) == 0 && result == round);
    }
}

static void *outlive(void *first)
{
    pthread_join((pthread_t)first, NULL);
    forks();
    return exec_self("nothing");
}

SCENARIO(first_thread_ends)
{
    start(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

/* The signals come before, during and after the exec. */
SCENARIO(job_control)
{
    for (int i = 0; i < 20; i++) {
        int status;
        pid_t child = fork();

        if (child == 0)
            exec_self("nothing");
        usleep(i * 200);
        REQUIRE(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
        REQUIRE(status == 0 || (WIFSTOPPED(status) && kill(child, SIGCONT) == 0 && status_of(child) == 0));
    }
}

SCENARIO(killed_children)
{
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();

        if (child == 0)
            exec_self("nothing");
        usleep(i * 200);
        REQUIRE(kill(child, i % 2 ? SIGKILL : SIGTERM) == 0 && !WIFSTOPPED(status_of(child)));
    }
}

SCENARIO(traced_child)
{
    struct user_regs_struct registers;
    pid_t child = fork();

    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        __asm__ volatile("int3");
        _exit(0);
    }
    REQUIRE(WIFSTOPPED(status_of(child)) && ptrace(PTRACE_GETREGS, child, NULL, &registers) == 0);
    REQUIRE(registers.rip > (uintptr_t)__executable_start && registers.rip < (uintptr_t)etext);
    REQUIRE(ptrace(PTRACE_CONT, child, NULL, NULL) == 0 && status_of(child) == 0);
}

SCENARIO(new_root)
{
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWPID) == 0 && chroot(".") == 0);
    pid_t child = fork();

    if (child == 0)
        _exit(getpid() != 1 || pthread_join(start(give_back, NULL), NULL));
    REQUIRE(status_of(child) == 0);
}

static void *exec_often(void *unused)
{
    for (;;) {
        char byte;
        pid_t child = vfork();

        if (child == 0)
            exec_self("find_three_descriptors");
        REQUIRE(status_of(child) == 0 && write(STDOUT_FILENO, "\n", 1) == 1);
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return NULL;
    }
}

SCENARIO(find_three_descriptors)
{
    for (int file = 3; file < 100; file++)
        REQUIRE(fcntl(file, F_GETFD) < 0);
}

/* Starts a program, and answers, once for each byte of input. */
SCENARIO(execs_on_demand)
{
    pthread_join(start(exec_often, NULL), NULL);
    puts("done");
}

NOINLINE static void crash_here(void)
{
    *(volatile int *)opaque(8) = 1;
}

SCENARIO(crash)
{
    crash_here();
}

SCENARIO(give_up)
{
    abort();
}
