/* Threads and tasks that first run, or run again, when their starter has gone on to other regions. */
#define _GNU_SOURCE
#include "../held_thread.h"
#include "../puppet.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static void spend_units(long units)
{
    spend(units);
}

/* The thread's pthread_t is on the heap, and it waits in plain code until finish_held(). */
static struct held_thread *start_held(long units)
{
    struct held_thread *held = malloc(sizeof *held);

    *held = (struct held_thread){.function = spend_units, .units = units};
    sem_init(&held->released, 0, 0);
    REQUIRE(pthread_create(&held->handle, NULL, run_when_released, held) == 0);
    return held;
}

static void finish_held(struct held_thread *held)
{
    sem_post(&held->released);
    pthread_join(held->handle, NULL);
    free(held);
}

static void start_in_nested_regions(long units)
{
    DBMBPF_SCOPE("outer");
    struct held_thread *first = start_held(units);
    {
        DBMBPF_SCOPE("inner");
        struct held_thread *second = start_held(100 * units);

        finish_held(first);
        finish_held(second);
    }
}

static void start_plain_then_annotated(long units)
{
    static struct held_thread idle;
    pthread_t on_stack;

    DBMBPF_BEGIN("earlier");
    sem_init(&idle.released, 0, 1);
    REQUIRE(pthread_create(&on_stack, NULL, run_when_released, &idle) == 0);
    pthread_join(on_stack, NULL);
    DBMBPF_END("earlier");
    DBMBPF_SCOPE("later");
    finish_held(start_held(units));
}

static sem_t started, woken;

static void *sleep_and_spend(void *units)
{
    sem_post(&started);
    sem_wait(&woken);
    spend((long)units);
    return NULL;
}

/* Every request starts a thread. The first one's sleeps until the last, and must not count there. */
static void sleep_through(long requests)
{
    pthread_t sleeper = 0;

    sem_init(&started, 0, 0);
    sem_init(&woken, 0, 0);
    for (long request = 0; request <= requests; request++) {
        DBMBPF_SCOPE("request");

        if (request == 0) {
            REQUIRE(pthread_create(&sleeper, NULL, sleep_and_spend, (void *)1000) == 0);
            sem_wait(&started);
            continue;
        }
        finish_held(start_held(1));
        if (request == requests) {
            sem_post(&woken);
            pthread_join(sleeper, NULL);
        }
    }
}

/* The other thread is kept busy, so the task runs at the taskwait. */
static void await_task_in_a_region(long units)
{
    sem_init(&woken, 0, 0);
#pragma omp parallel num_threads(2)
    if (gettid() == getpid()) {
#pragma omp task
        spend(100 * units);
        DBMBPF_SCOPE("waiting");
        spend(units);
#pragma omp taskwait
        sem_post(&woken);
    } else {
        sem_wait(&woken);
    }
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    if (is(command, "nested"))
        start_in_nested_regions(number);
    else if (is(command, "plain-then-annotated"))
        start_plain_then_annotated(number);
    else if (is(command, "sleep-through"))
        sleep_through(number);
    else
        await_task_in_a_region(number);
    return 0;
}
