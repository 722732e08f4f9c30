/* Confines the puppet. Link it with filter.c, built by any compiler. */
#include "../puppet.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

long confine(const char *name);

/* Needs no system call, but more and more counters. */
static void enter_new_regions(long count)
{
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "new-%ld", i);
        DBMBPF_SCOPE(name);
        spend(10);
    }
}

static pthread_barrier_t together;

static void *confine_with_others(void *name)
{
    pthread_barrier_wait(&together);
    REQUIRE(confine(name) == 0);
    pthread_barrier_wait(&together);
    DBMBPF_SCOPE("work");
    spend(10);
    return NULL;
}

static long confine_four_threads(const char *name)
{
    pthread_t threads[4];

    REQUIRE(pthread_barrier_init(&together, NULL, 4) == 0);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, confine_with_others, (void *)name) == 0);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    return 0;
}

static volatile int finished_threads;

/* The filter is this thread's alone, and allows it neither to sleep nor to end. */
static void *enter_confined(void *count)
{
    pthread_barrier_wait(&together);
    REQUIRE(confine("tight") == 0);
    enter_new_regions((long)count);
    __sync_fetch_and_add(&finished_threads, 1);
    for (;;)
        ;
}

static long enter_in_four_confined_threads(long count)
{
    pthread_t thread;

    REQUIRE(pthread_barrier_init(&together, NULL, 4) == 0);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&thread, NULL, enter_confined, (void *)count) == 0);
    while (finished_threads < 4)
        usleep(1000);
    return 0;
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "confine"))
        return confine(text);
    if (is(command, "confine-threads"))
        return confine_four_threads(text);
    if (is(command, "new-regions-in-confined-threads"))
        return enter_in_four_confined_threads(number);
    if (is(command, "reserve-gigabyte"))
        return mmap(NULL, 1L << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    if (is(command, "new-regions")) {
        enter_new_regions(number);
        return 0;
    }
    /* Strict mode does not allow exit_group. */
    REQUIRE(is(command, "end"));
    answer(0);
    return syscall(SYS_exit, 0);
}
