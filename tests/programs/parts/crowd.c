/* Many threads, each of which works once. */
#include "../puppet.h"
#include <pthread.h>
#include <threads.h>

#define STACK_BYTES (128 << 10)
#define MOST_AT_ONCE 1000

static pthread_barrier_t everyone;

static void *work_with_everyone(__attribute__((unused)) void *nothing)
{
    work(1);
    pthread_barrier_wait(&everyone);
    return NULL;
}

static long crowd(long groups, unsigned size)
{
    static pthread_t threads[MOST_AT_ONCE];
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_init(&everyone, NULL, size);
    for (long group = 0; group < groups; group++) {
        for (unsigned i = 0; i < size; i++)
            REQUIRE(pthread_create(&threads[i], &small, work_with_everyone, NULL) == 0);
        for (unsigned i = 0; i < size; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}

static int spend_in_thread(void *units)
{
    spend((long)units);
    return 0;
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    thrd_t thread;

    if (is(command, "at-once"))
        return crowd(1, number);
    if (is(command, "by-tens"))
        return crowd(number, 10);
    REQUIRE(is(command, "spend-in-thread"));
    REQUIRE(thrd_create(&thread, spend_in_thread, (void *)number) == thrd_success);
    return thrd_join(thread, NULL);
}
