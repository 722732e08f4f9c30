/* Runs threads in groups, one group after another. All threads of a group are alive at the same time. */
#pragma once

#include "puppet.h"
#include <pthread.h>

#define GROUP_STACK_BYTES (128 << 10)
#define LARGEST_GROUP 1000

static pthread_barrier_t whole_group;

/* Each thread must call this once, so that none ends before the last has done its work. */
static void await_group(void)
{
    pthread_barrier_wait(&whole_group);
}

static long run_groups(void *(*function)(void *), long groups, unsigned size)
{
    static pthread_t threads[LARGEST_GROUP];
    pthread_attr_t small;

    REQUIRE(size <= LARGEST_GROUP);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, GROUP_STACK_BYTES);
    pthread_barrier_init(&whole_group, NULL, size);
    for (long group = 0; group < groups; group++) {
        for (unsigned i = 0; i < size; i++)
            REQUIRE(pthread_create(&threads[i], &small, function, NULL) == 0);
        for (unsigned i = 0; i < size; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}
