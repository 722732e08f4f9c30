/* Indirect sites whose targets are known. Each function with such a site has just one, besides its returns.
 */
#define _GNU_SOURCE
#include "common.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define RETURN_OPCODE 0xc3

typedef void action(void);

static volatile long sink;

NOINLINE void left(void)
{
    sink = 1;
}

NOINLINE void right(void)
{
    sink = 2;
}

/* Each of its bytes is a function that does nothing. */
__asm__(".text; .globl sled; .type sled, @function; sled: .fill 300000, 1, 0xc3; .size sled, . - sled");
extern char sled[];

#define CALLER(name)                                                                                         \
    NOINLINE void name(action *target)                                                                       \
    {                                                                                                        \
        target();                                                                                            \
        sink = 0;                                                                                            \
    }
CALLER(one)
CALLER(alternating)
CALLER(in_runs)
CALLER(many)
CALLER(foreign)
CALLER(generated)
CALLER(shared)

NOINLINE void tail(action *target)
{
    __attribute__((musttail)) return ((void (*)(action *))target)(target);
}

NOINLINE void by_table(long key)
{
    switch (key) {
    case 0:
        sink += 3;
        break;
    case 1:
        sink ^= 5;
        break;
    case 2:
        sink *= 7;
        break;
    case 3:
        sink -= sink >> 2;
        break;
    case 4:
        sink |= 64;
        break;
    case 5:
        sink &= 99;
        break;
    }
}

NOINLINE void by_label(long key)
{
    static void *const labels[] = {&&first, &&second, &&third};

    goto *labels[key];
first:
    sink += 3;
second:
    sink ^= 5;
third:
    sink *= 7;
}

/* It surely returns, so its calls do not end a block. */
NOINLINE long pure(long value)
{
    return value * value + 1;
}

NOINLINE long thrice(long value)
{
    return pure(pure(pure(value))) + 1;
}

NOINLINE int compare(const void *a, const void *b)
{
    sink++;
    return *(const int *)a - *(const int *)b;
}

static void call_each(long count)
{
    for (long i = 0; i < count; i++)
        many((action *)(sled + i));
}

static void call_generated(void)
{
    char *code = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *code = (char)RETURN_OPCODE;
    generated((action *)code);
}

static void sites(void)
{
    int numbers[] = {2, 1};

    for (long i = 0; i < opaque(600); i++) {
        one(left);
        alternating(i % 2 ? left : right);
        in_runs(i / 100 % 2 ? left : right);
        tail(i % 3 ? left : right);
        by_table(i / 2 % 6);
        by_label(i / 4 % 3);
        foreign(i % 3 ? (action *)getpid : (action *)getppid);
        sink = thrice(i);
    }
    call_each(5000);
    call_each(5000);
    call_generated();
    qsort(numbers, opaque(2), sizeof *numbers, compare);
}

static void call_often(action *target, long times)
{
    for (long i = 0; i < times; i++)
        shared(target);
}

static pthread_barrier_t barrier;

static void *call_in_step(void *target)
{
    for (int i = 0; i < 100; i++) {
        shared((action *)target);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t other;

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&other, NULL, call_in_step, (void *)left);
    call_in_step((void *)right);
    pthread_join(other, NULL);
}

static void regions(void)
{
    shared(right);
    {
        DBMBPF_SCOPE("outer");
        call_often(left, 10);
        DBMBPF_SCOPE("inner");
        call_often(left, 5);
        call_often(right, 2);
    }
}

static void forks(void)
{
    call_often(left, 10);
    if (fork() == 0) {
        call_often(right, 7);
        _exit(0);
    }
    wait(NULL);
    call_often(left, 10);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "sites";

    if (strcmp(scenario, "threads") == 0)
        threads();
    else if (strcmp(scenario, "regions") == 0)
        regions();
    else if (strcmp(scenario, "fork") == 0)
        forks();
    else if (strcmp(scenario, "full") == 0)
        call_each(300000);
    else
        sites();
    return 0;
}
