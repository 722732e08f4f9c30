/* OpenMP tasks that are made inside a region, and teams that run at the same time. */
#include "../puppet.h"
#include <omp.h>
#include <pthread.h>

#define TASKS 64

static void split(int tasks, long units)
{
    if (tasks == 1) {
        spend(units);
        return;
    }
#pragma omp task
    split(tasks / 2, units);
#pragma omp task
    split(tasks / 2, units);
#pragma omp taskwait
}

/* Each kind spends TASKS times `units` in all. "late" leaves them to run after the region's END. */
NOINLINE static void make_tasks(const char *kind, long units)
{
    if (strstr(kind, "recursive")) {
        split(TASKS, units);
    } else if (strstr(kind, "loop")) {
#pragma omp taskloop grainsize(2)
        for (int task = 0; task < TASKS; task++)
            spend(units);
    } else if (strstr(kind, "untied")) {
        for (int task = 0; task < TASKS; task++) {
#pragma omp task untied
            {
                spend(units / 2);
#pragma omp taskyield
                spend(units / 2);
            }
        }
    } else {
        for (int task = 0; task < TASKS; task++) {
#pragma omp task
            spend(units);
        }
    }
    if (strstr(kind, "awaited")) {
#pragma omp taskwait
    }
}

static void make_tasks_in_two_regions(const char *kind, long units)
{
#pragma omp parallel num_threads(4)
    if (omp_get_thread_num() == 1) {
        DBMBPF_SCOPE("first");
        make_tasks(kind, units);
    } else if (omp_get_thread_num() == 2) {
        DBMBPF_SCOPE("second");
        make_tasks(kind, units / 100);
    }
}

static long rounds;
static int shares_variables;

NOINLINE static void run_teams(void)
{
    for (long round = 0; round < rounds; round++) {
        long a = opaque(1), b = a, c = a, d = a, e = a, f = a, g = opaque(4);

        if (shares_variables) {
#pragma omp parallel num_threads(3)
            spend(a + b + c + d + e + f + g);
        } else {
#pragma omp parallel num_threads(3)
            spend(10);
        }
    }
}

static void *lead_second(__attribute__((unused)) void *nothing)
{
    DBMBPF_SCOPE("second");
    run_teams();
    return NULL;
}

long perform_more(const char *command, const char *text, long number)
{
    pthread_t other;

    if (is(command, "tasks")) {
        make_tasks_in_two_regions(text, number);
        return 0;
    }
    rounds = number;
    shares_variables = strstr(text, "many") != NULL;
    REQUIRE(pthread_create(&other, NULL, lead_second, NULL) == 0);
    DBMBPF_BEGIN("first");
    run_teams();
    DBMBPF_END("first");
    return pthread_join(other, NULL);
}
