/* Two phases of known length. Takes a number of threads, of which each has a longer second phase. */
#include "common.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <stdlib.h>

#ifndef MARKED
#undef DBMBPF_SCOPE
#define DBMBPF_SCOPE(name) ((void)0)
#endif

#define ROUNDS 20000
#define MAX_THREADS 4

/* A round has a block of so many instructions, and 2 more of the loop itself. */
#define PHASE(name, instructions)                                                                            \
    NOINLINE static void name(void)                                                                          \
    {                                                                                                        \
        DBMBPF_SCOPE(#name);                                                                                 \
        _Pragma("nounroll") for (long i = opaque(ROUNDS); i; i--) __asm__ volatile(                          \
            ".rept " #instructions "\nincq %%rax\n.endr" :: : "rax");                                        \
    }

PHASE(first, 8)
PHASE(second, 18)

static void *both(void *repeats)
{
    first();
    for (long i = 0; i <= (long)repeats; i++)
        second();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    int count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, both, (void *)(i + 1));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    both(NULL);
    return 0;
}
