/* Accesses whose misses are known. The argument names a scenario. */
#include "common.h"

#include <dbmbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB 1024L
#define MIB (KIB * KIB)

static _Alignas(4096) volatile char memory[32 * MIB];

/* Besides its line, each of these touches only the stack, to return. */
NOINLINE static void load(long start, long count, long stride, long rounds)
{
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < count; i++)
            (void)memory[start + i * stride]; /* LOAD */
    }
}

NOINLINE static void store(long start, long count, long stride)
{
    for (long i = 0; i < count; i++)
        memory[start + i * stride] = 1; /* STORE */
}

static void patterns(void)
{
    DBMBPF_BEGIN("outer");
    DBMBPF_BEGIN("fits");
    load(0, 16 * KIB / 8, 8, 5);
    DBMBPF_END("fits");
    DBMBPF_BEGIN("again");
    load(0, 16 * KIB / 8, 8, 1);
    DBMBPF_END("again");
    DBMBPF_BEGIN("conflict");
    load(MIB, 9, 4 * KIB, 100);
    DBMBPF_END("conflict");
    DBMBPF_END("outer");
    DBMBPF_BEGIN("stream");
    store(2 * MIB, 16 * MIB / 32, 32);
    DBMBPF_END("stream");
    DBMBPF_BEGIN("copy");
    memcpy((char *)memory + 20 * MIB, (char *)memory + 24 * MIB, opaque(MIB));
    DBMBPF_END("copy");
}

static void scatter(void)
{
    unsigned state = 1;

    DBMBPF_SCOPE("scatter");
    for (int i = 0; i < 400000; i++)
        memory[next_random(&state) % (i % 2 ? 48 * KIB : 3 * MIB)]++;
    load(0, 2 * MIB / 16, 16, 2);
}

static void *touch_shared(void *unused)
{
    DBMBPF_SCOPE("touch_shared");
    store(0, 100, 64);
    return unused;
}

static void threads(long count)
{
    for (pthread_t thread; count; count--) {
        if (pthread_create(&thread, NULL, touch_shared, NULL) || pthread_join(thread, NULL))
            abort();
    }
}

static pthread_barrier_t both;

/* Neither ends before the other, so they do not share a record. */
static void *share(void *goes_second)
{
    if (goes_second)
        pthread_barrier_wait(&both);
    touch_shared(NULL);
    if (!goes_second)
        pthread_barrier_wait(&both);
    pthread_barrier_wait(&both);
    return NULL;
}

static void pair(void)
{
    pthread_t thread;

    pthread_barrier_init(&both, NULL, 2);
    if (pthread_create(&thread, NULL, share, &both))
        abort();
    share(NULL);
    pthread_join(thread, NULL);
}

static void parent_and_child(void)
{
    touch_shared(NULL);

    pid_t child = fork();
    if (child == 0)
        exit(touch_shared(NULL) != NULL);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "patterns";

    if (strcmp(scenario, "patterns") == 0)
        patterns();
    else if (strcmp(scenario, "scatter") == 0)
        scatter();
    else if (strcmp(scenario, "threads") == 0)
        threads(strtol(argv[2], NULL, 10));
    else if (strcmp(scenario, "pair") == 0)
        pair();
    else
        parent_and_child();
    return 0;
}
