/* Scenarios that print the lines which `dbmbpf trace` must give for their watched memory. */
#define _GNU_SOURCE
#include "common.h"
#include "timer.h"

#include <dbmbpf.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CELLS = 1000
};

static long global[CELLS], other[CELLS];
static __thread long local[CELLS];

static void watch(const volatile long *cells)
{
    printf("watch %p %zu\n", (const void *)cells, sizeof global);
}

static void expect(char letter, const volatile void *address, size_t size)
{
    printf("%c %p %zu\n", letter, (const void *)address, size);
}

NOINLINE static void sweep(volatile long *cells, long count)
{
    for (long i = 0; i < count; i++)
        cells[i] = i;
}

NOINLINE static void wander(volatile long *cells)
{
    unsigned state = 1;

    watch(cells);
    for (int i = (int)opaque(-40); i < 40; i += 3) {
        (void)(cells + 500)[i * 7];
        expect('L', &cells[500 + i * 7], 8);
    }
    for (int i = 0; i < 50; i++) {
        volatile short *half = (volatile short *)cells + next_random(&state) % CELLS;

        *half += 1;
        expect('L', half, 2);
        expect('S', half, 2);
    }
    sweep(cells + 5, opaque(21));
    for (int i = 0; i < 21; i++)
        expect('S', &cells[5 + i], 8);
}

static void places(void)
{
    long on_stack[CELLS];

    wander(global);
    wander(on_stack);
    wander(malloc(sizeof global));
    wander(local);
    ((volatile long *)local)[7] = 1;
    expect('S', &local[7], 8);
}

NOINLINE static void copy_if_long(void *to, const void *from, size_t length)
{
    if (length >= 150)
        memcpy(to, from, length);
}

static void ranges(void)
{
    void *to = other + 2, *from = global + 1;
    long count = 9;

    watch(global);
    watch(other);
    memset(global, 1, opaque(333));
    expect('W', global, 333);
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.bcopy): its order of arguments is the point
    bcopy(from, to, opaque(77));
    expect('R', from, 77);
    expect('W', to, 77);
    copy_if_long(to, from, opaque(100));
    copy_if_long((void *)opaque((long)to), (void *)opaque((long)from), opaque(200));
    expect('R', from, 200);
    expect('W', to, 200);
    printf("L %p 8 9\nS %p 8 9\n", from, to);
    __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    to = (char *)global + 300;
    count = -1;
    printf("L %p 1 34\n", to);
    __asm__ volatile("repne scasb" : "+D"(to), "+c"(count) : "a"(0) : "memory", "cc");
}

static void hidden(void)
{
    __asm__ volatile("btsq %1, %0" : "+m"(global[0]) : "r"(opaque(200)) : "memory", "cc");
}

static void regions(void)
{
    watch(global);
    sweep(global, opaque(1));
    {
        DBMBPF_SCOPE("outer");
        sweep(global, opaque(20));
        DBMBPF_SCOPE("inner");
        sweep(global, opaque(300));
    }
    DBMBPF_SCOPE("last");
    sweep(global, opaque(4));
}

static void on_timer(int number)
{
    static int signals;

    sweep(other, opaque(number == SIGALRM ? 10 : 0));
    if (++signals == 10000)
        stop_timer();
}

static void interrupted(void)
{
    watch(global);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    start_timer(20);
    for (int round = 0; round < 100; round++)
        sweep(global, opaque(CELLS));
    stop_timer();
}

static void *take_turn(void *cells)
{
    sweep(cells, opaque(100));
    return NULL;
}

/* The first thread, a second, a child, and the first again. */
static void turns(void)
{
    pthread_t thread;

    watch(global);
    fflush(stdout);
    DBMBPF_BEGIN("before");
    take_turn(global);
    pthread_create(&thread, NULL, take_turn, global + 100);
    pthread_join(thread, NULL);
    if (fork() == 0)
        exit(take_turn(global + 200) != NULL);
    wait(NULL);
    DBMBPF_END("before");
    DBMBPF_SCOPE("after");
    take_turn(global + 300);
}

static void lengthy(void)
{
    watch(global);
    for (int round = 0; round < 200; round++)
        sweep(global, opaque(CELLS));
}

static void killed(void)
{
    lengthy();
    fflush(stdout);
    raise(SIGKILL);
}

/* Each time, the library's old place is taken in part, so that it comes back a little way off. */
static void reloaded(void)
{
    for (int round = 0; round < 8; round++) {
        void *library = dlopen("./library.so", RTLD_NOW);
        long *(*touch)(void) = dlsym(library, "touch");
        long *cell = touch();

        printf("watch %p 8\n", (void *)cell);
        expect('S', cell, 8);
        dlclose(library);
        escape(mmap((void *)((long)cell & -4096), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"places", places},   {"ranges", ranges},           {"hidden", hidden},
        {"regions", regions}, {"interrupted", interrupted}, {"turns", turns},
        {"lengthy", lengthy}, {"killed", killed},           {"reloaded", reloaded},
    };

    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    }
    return 0;
}
