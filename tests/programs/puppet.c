/*
 * A process that does what a test tells it. It reads lines of a command and a number, and answers each
 * with a number once it is done. Built with -DUNMARKED it has no regions.
 */
#define _GNU_SOURCE
#include "spend.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef UNMARKED
#define REGION(name) ((void)0)
#else
#define REGION(name) DBMBPF_SCOPE(name)
#endif

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

/* Where this very code runs, from the start of the module: in a twin or not. */
__attribute__((always_inline)) static inline long here(void)
{
    const char *address;

    __asm__ volatile("leaq 0(%%rip), %0" : "=r"(address));
    return address - __ehdr_start;
}

NOINLINE static long where(void)
{
    REGION("look");
    return here();
}

NOINLINE static long work(long entries)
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

/* Lets the round under way end, and then a whole one. */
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

static void answer(long number)
{
    printf("%ld\n", number);
    fflush(stdout);
}

static void obey(void);

NOINLINE static void obey_in_region(void)
{
    REGION("long");
    answer(0);
    obey();
}

static long perform(const char *command, long number)
{
    if (strcmp(command, "pid") == 0)
        return getpid();
    if (strcmp(command, "where") == 0)
        return where();
    if (strcmp(command, "where-outside") == 0)
        return here();
    if (strcmp(command, "work") == 0)
        return work(number);
    if (strcmp(command, "start-helper") == 0)
        return start_thread(help);
    if (strcmp(command, "work-in-helper") == 0)
        return work_in_helper(number);
    if (strcmp(command, "work-in-new-thread") == 0)
        return work_in_new_thread(number);
    if (strcmp(command, "work-in-child") == 0)
        return work_in_child(number);
    if (strcmp(command, "spin-with-calls") == 0)
        return start_thread(spin_with_calls);
    if (strcmp(command, "spin-without-calls") == 0)
        return start_thread(spin_without_calls);
    if (strcmp(command, "where-spinner") == 0)
        return find_spinner();
    if (strcmp(command, "spinner-rounds") == 0)
        return spinner_rounds;
    if (strcmp(command, "spend") == 0)
        spend(number);
    else if (strcmp(command, "sleep-in-region") == 0) {
        REGION("sleep");
        usleep(number);
    } else if (strcmp(command, "enter") == 0)
        obey_in_region();
    else
        abort();
    return 0;
}

static void obey(void)
{
    char line[100];

    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        const char *command = strsep(&rest, " ");

        if (strcmp(command, "leave") == 0)
            return;
        answer(perform(command, strtol(rest, NULL, 10)));
    }
}

int main(void)
{
    sem_init(&helper.asked, 0, 0);
    sem_init(&helper.answered, 0, 0);
    obey();
    return 0;
}
