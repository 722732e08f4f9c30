/* Regions of several kinds, with the same work on every run. */
#include "../rounds.h"

#include <dbmbpf.h>
#include <math.h>
#include <stdint.h>

enum {
    TABLE_SIZE = 1 << 16,
    PERIOD = 10,
    ROUNDS_PER_BATCH = 500,
};

static uint64_t table[TABLE_SIZE];
static uint64_t state = 1;

static uint64_t next_random(void)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 33;
}

static __attribute__((noinline)) void touch(uint64_t key)
{
    uint64_t *entry = &table[key % TABLE_SIZE];

    if (*entry & 3)
        *entry += key;
    else
        *entry ^= table[(key >> 7) % TABLE_SIZE] + 1;
}

static __attribute__((noinline)) void work(uint64_t steps)
{
    while (steps--)
        touch(next_random());
}

/* The largest hundredth of executions do a fifth of the work. */
static uint64_t log_normal(void)
{
    double radius = sqrt(-2 * log((double)(next_random() + 1) / 0x1p31));

    return (uint64_t)(2000 * exp(1.5 * radius * cos(2 * M_PI * (double)next_random() / 0x1p31)));
}

static void run_round(long round)
{
    uint64_t uniform = next_random() % 10000, skewed = log_normal();

    DBMBPF_BEGIN("uniform");
    work(uniform);
    DBMBPF_END("uniform");
    DBMBPF_BEGIN("periodic");
    work(round % PERIOD ? 1000 : 40000);
    DBMBPF_END("periodic");
    DBMBPF_BEGIN("outer");
    work(3000);
    DBMBPF_BEGIN("skewed");
    work(skewed);
    DBMBPF_END("skewed");
    DBMBPF_END("outer");
    if (round % ROUNDS_PER_BATCH == 0) {
        DBMBPF_BEGIN("long"); /* than a burst */
        work(10000L * ROUNDS_PER_BATCH);
        DBMBPF_END("long");
    }
}

int main(int argc, char **argv)
{
    long rounds = rounds_wanted(argc, argv);

    for (long round = 0; round < rounds; round++)
        run_round(round);
    printf("%lu\n", table[1]);
    return 0;
}
