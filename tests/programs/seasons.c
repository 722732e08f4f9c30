/* Runs three loops in turn. The arguments name something to do besides and, for some, how often. */
#define _GNU_SOURCE
#include "common.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MARKED
#undef DBMBPF_SCOPE
#define DBMBPF_SCOPE(name) ((void)0)
#endif

#define YEARS 2
#define ROUNDS 20000

__attribute__((visibility("hidden"))) long cell;
char buffer[1 << 20];

#define SEASON(name, instruction)                                                                            \
    NOINLINE static void name(void)                                                                          \
    {                                                                                                        \
        _Pragma("nounroll") for (long i = opaque(ROUNDS); i; i--) __asm__ volatile(                          \
            ".rept 8\n" instruction "\n.endr" :: : "rax", "memory");                                         \
    }

SEASON(adds, "incq %%rax")
SEASON(loads, "movq cell(%%rip), %%rax")
SEASON(stores, "movl %%eax, cell(%%rip)")

static void *years(void *nothing)
{
    for (long year = opaque(YEARS); year; year--) {
        adds();
        {
            DBMBPF_SCOPE("memory");
            loads();
            stores();
        }
#ifdef MARKED
        loads();
#endif
    }
    return nothing;
}

int main(int argc, char **argv)
{
    const char *extra = argc > 1 ? argv[1] : "";
    long times = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    pthread_t thread;

    if (strcmp(extra, "thread") == 0 && pthread_create(&thread, NULL, years, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(extra, "fork") == 0 && fork() > 0)
        wait(NULL);
    for (int i = 0; strcmp(extra, "copy") == 0 && i < 10; i++)
        memset(buffer, i, (size_t)opaque(sizeof buffer));
    for (int i = 0; strcmp(extra, "call") == 0 && i < 10000; i++)
        cell += strtol(extra, NULL, 36);
    for (long i = 0; strcmp(extra, "repeat") == 0 && i < times; i++)
        years(NULL);
    for (long i = 0; strcmp(extra, "scramble") == 0 && i < times; i++)
        memfrob(buffer, sizeof buffer);
    years(NULL);
    return 0;
}
