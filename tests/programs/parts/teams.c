/* OpenMP work for one pool of four threads: "first", "second" and "outside", then a kind of work. */
#include "../puppet.h"

#define TEAM_SIZE 4
#define PIECES 40

NOINLINE static void parallel(long units)
{
#pragma omp parallel num_threads(TEAM_SIZE)
    spend(units * PIECES / TEAM_SIZE);
}

NOINLINE static void loop(long units)
{
#pragma omp parallel for num_threads(TEAM_SIZE) schedule(dynamic)
    for (int piece = 0; piece < PIECES; piece++)
        spend(units);
}

NOINLINE static void tasks(long units)
{
#pragma omp parallel num_threads(TEAM_SIZE)
#pragma omp single nowait
    for (int piece = 0; piece < PIECES; piece++) {
#pragma omp task
        spend(units);
    }
}

NOINLINE static void nested(long units)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp parallel num_threads(2)
        spend(units * PIECES / 4);
    }
}

NOINLINE static void marked(long units)
{
#pragma omp parallel for num_threads(TEAM_SIZE)
    for (int piece = 0; piece < PIECES; piece++) {
        DBMBPF_SCOPE("piece");
        spend(units);
    }
}

/* Each kind spends PIECES times `units` in all. */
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
