/*
 * A process that does what a test tells it. It reads lines of a command and a number, and answers each
 * with a number once it is done. Built with -DUNMARKED it has no regions. A file from parts/ adds commands.
 */
#define _GNU_SOURCE
#include "puppet.h"
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef UNMARKED
#define REGION(name) ((void)0)
#else
#define REGION(name) DBMBPF_SCOPE(name)
#endif

NOINLINE static long where(void)
{
    REGION("look");
    return here();
}

NOINLINE long work(long entries)
{
    for (long i = 0; i < entries; i++) {
        REGION("work");
        spend(10);
    }
    return gettid();
}

/* A thread that stays, and sleeps between its jobs. */
static struct {
    sem_t asked, answered;
    long number;
} helper;

static void *help(__attribute__((unused)) void *nothing)
{
    while (sem_wait(&helper.asked) == 0) {
        helper.number = work(helper.number);
        sem_post(&helper.answered);
    }
    abort();
}

static long work_in_helper(long entries)
{
    helper.number = entries;
    sem_post(&helper.asked);
    sem_wait(&helper.answered);
    return helper.number;
}

static void *work_and_end(void *entries)
{
    return (void *)work((long)entries);
}

static long work_in_new_thread(long entries)
{
    pthread_t thread;
    void *id;

    pthread_create(&thread, NULL, work_and_end, (void *)entries);
    pthread_join(thread, &id);
    return (long)id;
}

static long work_in_child(long entries)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        work(entries);
        _exit(0);
    }
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
    return child;
}

/* A thread that never leaves one loop in one region, and says where it is after every round. */
static atomic_long spinner_rounds, spinner_place;

static void *spin_with_calls(__attribute__((unused)) void *nothing)
{
    REGION("spin");
    for (;;) {
        spend(10);
        spinner_place = here();
        spinner_rounds++;
    }
}

static void *spin_without_calls(__attribute__((unused)) void *nothing)
{
    REGION("spin");
    for (;;) {
        for (long i = 0; i < opaque(100); i++)
            escape(&spinner_place);
        spinner_place = here();
        spinner_rounds++;
    }
}

/* Only this callee shows that the inner loop below waits on others. */
NOINLINE static int may_spin_on(void)
{
    spinner_place = (const char *)__builtin_return_address(0) - __ehdr_start;
    return ++spinner_rounds > 0;
}

static void *spin_in_inner_loop(__attribute__((unused)) void *nothing)
{
    REGION("spin");
    for (;;) {
        sched_yield();
        while (may_spin_on())
            continue;
    }
}

/* Returns where the spinning thread ran, in a round that began after this call did. */
static long find_spinner(void)
{
    for (long seen = spinner_rounds; spinner_rounds < seen + 3;)
        sched_yield();
    return spinner_place;
}

static long start_thread(void *(*function)(void *))
{
    pthread_t thread;
    return pthread_create(&thread, NULL, function, NULL);
}

void answer(long number)
{
    printf("%ld\n", number);
    fflush(stdout);
}

NOINLINE static void obey_in_region(void)
{
    REGION("long");
    answer(0);
    obey();
}

static void *obey_as_thread(__attribute__((unused)) void *nothing)
{
    answer(gettid());
    obey();
    return NULL;
}

static long obey_in_thread(void)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, obey_as_thread, NULL) == 0);
    return pthread_join(thread, NULL);
}

static long obey_in_child(void)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        obey_as_thread(NULL);
        _exit(0);
    }
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

__attribute__((weak)) long perform_more(const char *command, const char *text, long number)
{
    fprintf(stderr, "no such command: %s %s (%ld)\n", command, text, number);
    abort();
}

static long perform(const char *command, const char *text)
{
    long number = strtol(text, NULL, 10);

    if (is(command, "pid"))
        return getpid();
    if (is(command, "where"))
        return where();
    if (is(command, "where-outside"))
        return here();
    if (is(command, "work"))
        return work(number);
    if (is(command, "start-helper"))
        return start_thread(help);
    if (is(command, "work-in-helper"))
        return work_in_helper(number);
    if (is(command, "work-in-new-thread"))
        return work_in_new_thread(number);
    if (is(command, "work-in-child"))
        return work_in_child(number);
    if (is(command, "spin-with-calls"))
        return start_thread(spin_with_calls);
    if (is(command, "spin-without-calls"))
        return start_thread(spin_without_calls);
    if (is(command, "spin-in-inner-loop"))
        return start_thread(spin_in_inner_loop);
    if (is(command, "where-spinner"))
        return find_spinner();
    if (is(command, "spinner-rounds"))
        return spinner_rounds;
    if (is(command, "in-thread"))
        return obey_in_thread();
    if (is(command, "in-child"))
        return obey_in_child();
    if (is(command, "lock-memory"))
        return mlockall(MCL_CURRENT | MCL_FUTURE);
    if (is(command, "spend"))
        spend(number);
    else if (is(command, "sleep-in-region")) {
        REGION("sleep");
        usleep(number);
    } else if (is(command, "enter"))
        obey_in_region();
    else
        return perform_more(command, text, number);
    return 0;
}

void obey(void)
{
    char line[4096];

    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        const char *command = strsep(&rest, " ");

        if (is(command, "leave"))
            return;
        answer(perform(command, strsep(&rest, "\n")));
    }
}

int main(void)
{
    sem_init(&helper.asked, 0, 0);
    sem_init(&helper.answered, 0, 0);
    obey();
    return 0;
}
