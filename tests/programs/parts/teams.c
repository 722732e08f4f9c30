/* OpenMP work for one pool of four threads: "first", "second" and "outside", then a kind of work. */
#include "../puppet.h"

#define TEAM_SIZE 4
#define SHARES 40

NOINLINE static void parallel(long units)
{
#pragma omp parallel num_threads(TEAM_SIZE)
    spend(units * SHARES / TEAM_SIZE);
}

NOINLINE static void loop(long units)
{
#pragma omp parallel for num_threads(TEAM_SIZE) schedule(dynamic)
    for (int share = 0; share < SHARES; share++)
        spend(units);
}

NOINLINE static void tasks(long units)
{
#pragma omp parallel num_threads(TEAM_SIZE)
#pragma omp single nowait
    for (int share = 0; share < SHARES; share++) {
#pragma omp task
        spend(units);
    }
}

NOINLINE static void nested(long units)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp parallel num_threads(2)
        spend(units * SHARES / 4);
    }
}

NOINLINE static void marked(long units)
{
#pragma omp parallel for num_threads(TEAM_SIZE)
    for (int share = 0; share < SHARES; share++) {
        DBMBPF_SCOPE("share");
        spend(units);
    }
}

/* Each kind spends SHARES times `units` in all. */
static void share_out(const char *kind, long units)
{
    if (strstr(kind, "parallel"))
        parallel(units);
    else if (strstr(kind, "loop"))
        loop(units);
    else if (strstr(kind, "tasks"))
        tasks(units);
    else if (strstr(kind, "nested"))
        nested(units);
    else
        marked(units);
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "first")) {
        DBMBPF_SCOPE("first");
        share_out(text, number);
    } else if (is(command, "second")) {
        DBMBPF_SCOPE("second");
        share_out(text, number);
    } else {
        REQUIRE(is(command, "outside"));
        share_out(text, number);
    }
    return 0;
}
