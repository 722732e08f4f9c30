/* Loads for sampling, whose true counts are known. */
#define _GNU_SOURCE
#include "../puppet.h"
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define PAGE_BYTES 4096

NOINLINE static void compute(long units)
{
    DBMBPF_SCOPE("compute");
    spend(units);
}

NOINLINE static void stream(long cells)
{
    static volatile long from[4096], to[4096];
    DBMBPF_SCOPE("stream");

    for (long i = 0; i < cells; i++)
        to[i] = from[i] + i;
}

/* All rounds are alike, but the executions within one are not. */
static void go_round(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        for (long size = 1; size <= 7; size++) {
            DBMBPF_SCOPE("request");
            compute(300 * size);
            stream(500 * size);
        }
    }
}

/* One execution in each period spends 101, and the others 1. */
static void beat(long periods, long period)
{
    for (long i = 0; i < periods * period; i++) {
        DBMBPF_SCOPE("beat");
        spend(i % period ? 1 : 101);
    }
}

/* The region has 2,000 executions of uneven size. Returns their sum. */
static long vary(const char *name)
{
    static unsigned state = 1;
    long total = 0;

    for (int i = 0; i < 2000; i++) {
        long units = 1 + next_random(&state) % 40;
        DBMBPF_SCOPE(name);

        spend(units);
        total += units;
    }
    return total;
}

static void touch_pages(long count)
{
    char *pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(pages != MAP_FAILED);
    madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
    DBMBPF_BEGIN("touch");
    for (long i = 0; i < count; i++)
        pages[i * PAGE_BYTES] = 1;
    DBMBPF_END("touch");
    munmap(pages, count * PAGE_BYTES);
}

static long voluntary_context_switches(void)
{
    struct rusage usage;

    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

/* It counts the times that it really gave up the processor, since a short sleep may be over before that. */
static void nap(long times)
{
    DBMBPF_SCOPE("nap");

    for (long end = voluntary_context_switches() + times; voluntary_context_switches() < end;)
        usleep(500);
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "vary"))
        return vary(text);
    if (is(command, "rounds"))
        go_round(number);
    else if (is(command, "beat")) /* PERIODS PERIOD */
        beat(number, strtol(strchr(text, ' '), NULL, 10));
    else if (is(command, "touch"))
        touch_pages(number);
    else if (is(command, "nap"))
        nap(number);
    else
        abort();
    return 0;
}
