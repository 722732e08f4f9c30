/*
 * "start KIND" starts a thread that stays in one kind of cycle, with no marker in it. "place" says where that
 * thread is, once it has been round a few times.
 */
#include "../puppet.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_long rounds, place;
static volatile int forever = 1;

NOINLINE static void note_place(void)
{
    place = (const char *)__builtin_return_address(0) - __ehdr_start;
    rounds++;
}

/* An inner loop that calls in few of its rounds, and never ends. */
static void call_rarely(void)
{
    for (unsigned long state = 1; forever;) {
        for (long i = 0, end = opaque(1L << 62); i < end; i++) {
            state = state * 6364136223846793005 + 1;
            if (__builtin_expect(state >> 58 == 0, 0))
                note_place();
        }
    }
}

/* Its dispatch is an inner loop, which few of the many cases leave. */
static void interpret(void)
{
    static const unsigned char program[] = {1, 2, 3, 4, 5, 6, 7, 0};
    unsigned long value = 1;

    while (forever) {
        for (long next = opaque(0); next >= 0; next++) {
            switch (program[next] + opaque(0)) {
            case 0:
                next = -1;
                continue;
            case 1:
                value *= 3;
                continue;
            case 2:
                value ^= value >> 7;
                continue;
            case 3:
                note_place();
                continue;
            case 4:
            case 5:
                value += (unsigned long)next;
                continue;
            case 9:
                next = -2;
                continue;
            default:
                escape(&value);
            }
        }
        sched_yield();
    }
}

NOINLINE static long descend(long depth);

NOINLINE static long descend_again(long depth)
{
    return descend(depth - 1) * 3 + 1;
}

/* Two static functions and no loop. It would take centuries. */
NOINLINE static long descend(long depth)
{
    if (depth < 2) {
        note_place();
        return depth;
    }
    return descend_again(depth) * descend_again(depth - 1);
}

/* Each half of this recursion is in a file of its own; see test_attach_in_loops.py. */
__attribute__((weak)) long descend_there(long depth);
long descend_here(long depth);

long descend_here(long depth)
{
    if (depth < 2) {
        note_place();
        return depth;
    }
    return descend_there(depth) * descend_there(depth - 1);
}

static void only_compute(void)
{
#ifndef UNMARKED_LOOP
    DBMBPF_SCOPE("compute");
#endif
    unsigned long value = 1;

    rounds++;
    for (long i = 0, end = opaque(1L << 62); i < end; i++)
        value = value * value * 31 + (unsigned long)i;
    place = (long)value;
}

static void *run(void *kind)
{
    if (strstr(kind, "rare"))
        call_rarely();
    else if (strstr(kind, "interpreter"))
        interpret();
    else if (strstr(kind, "recursion"))
        place = descend(opaque(200));
    else if (strstr(kind, "two-files"))
        place = descend_here(opaque(200));
    else
        only_compute();
    return NULL;
}

long perform_more(const char *command, const char *text, __attribute__((unused)) long number)
{
    long wanted = rounds + (is(command, "start") ? 1 : 3);
    pthread_t thread;

    if (is(command, "start"))
        REQUIRE(pthread_create(&thread, NULL, run, strdup(text)) == 0);
    while (rounds < wanted)
        sched_yield();
    return place;
}
