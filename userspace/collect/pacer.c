#include "collect/pacer.h"

#include "collect/moment.h"

#include <sched.h>

#define ENTRY_NS 30
#define PROBES_NS 2000
#define INTERRUPT_NS 10000
#define OCCURRENCE_NS 300
/* Bursts are planned for the slowest twins, and the estimate is for the usual ones. */
#define WORST_TWIN_SLOWDOWN 0.17
#define USUAL_TWIN_SLOWDOWN 0.1

/* Parts of the budget. Bursts get theirs even if nothing is left, or there would be no estimates. */
#define MOST_FOR_TICKS 0.25
#define MOST_FOR_SWITCHING 0.1
#define LEAST_FOR_BURSTS 0.1
#define LARGEST_SHARE 0.5

#define SHORTEST_BURST_NS (2.0 * NS_PER_MS)
#define BURST_SPREAD 2.5
#define LONGEST_BURST_NS (100.0 * NS_PER_MS)
/* Rates mean little before the processes have run for this long. */
#define LEAST_CPU_NS (50 * NS_PER_MS)

struct pacer {
    double budget;
    void (*switch_burst)(void *data, uint32_t burst);
    void *data;
    GThread *thread;

    GMutex lock;
    GCond stopped;
    uint64_t start_ns;
    uint64_t end_ns; /* 0 until it is stopped */
    double share;    /* that is aimed at */
    uint32_t bursts;
    uint64_t in_bursts_ns;
    double lateness_ns; /* the recent mean by which bursts outlasted their plan */
    double switch_ns;   /* the recent mean that one switch took */
};

uint32_t budget_tick_hz(double budget, uint32_t usual_hz)
{
    double affordable = budget * MOST_FOR_TICKS * NS_PER_SECOND / INTERRUPT_NS;

    return (uint32_t)CLAMP(affordable, 1, usual_hz) | 1;
}

double usage_fixed_overhead(const struct usage *usage)
{
    double cost = (double)usage->entries * ENTRY_NS + (double)usage->probes * PROBES_NS +
                  (double)usage->interrupts * INTERRUPT_NS + (double)usage->occurrences * OCCURRENCE_NS;

    /* The CPU time includes the cost, which on a fast machine may be put at more than all of it. */
    return cost / MAX(MAX((double)usage->cpu_ns - cost, cost), LEAST_CPU_NS);
}

double usage_overhead(const struct usage *usage, double burst_share)
{
    return usage_fixed_overhead(usage) + (usage->has_twins ? burst_share * USUAL_TWIN_SLOWDOWN : 0);
}

void pacer_adapt(struct pacer *pacer, const struct usage *usage)
{
    double left = pacer->budget * (1 - MOST_FOR_SWITCHING) - usage_fixed_overhead(usage);

    g_mutex_lock(&pacer->lock);
    pacer->share = MIN(MAX(left, pacer->budget * LEAST_FOR_BURSTS) / WORST_TWIN_SLOWDOWN, LARGEST_SHARE);
    g_mutex_unlock(&pacer->lock);
}

static void sleep_for(struct pacer *pacer, double nanoseconds)
{
    gint64 until = g_get_monotonic_time() + (gint64)(nanoseconds / 1000);

    while (!pacer->end_ns && g_cond_wait_until(&pacer->stopped, &pacer->lock, until))
        continue;
}

static void follow_mean(double *mean, double value)
{
    *mean += (value - *mean) / 8;
}

static uint64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void switch_to(struct pacer *pacer, uint32_t burst)
{
    uint64_t before = thread_cpu_ns();

    g_mutex_unlock(&pacer->lock);
    pacer->switch_burst(pacer->data, burst);
    g_mutex_lock(&pacer->lock);
    follow_mean(&pacer->switch_ns, (double)(thread_cpu_ns() - before));
}

/* With many processes a switch takes long, so there are fewer and longer bursts. */
static double choose_length(const struct pacer *pacer)
{
    double affordable = 2 * pacer->switch_ns * pacer->share / (pacer->budget * MOST_FOR_SWITCHING);

    return CLAMP(affordable, SHORTEST_BURST_NS, LONGEST_BURST_NS) * g_random_double_range(1, BURST_SPREAD);
}

static void run_burst(struct pacer *pacer, double length)
{
    uint64_t start = now_ns();

    switch_to(pacer, ++pacer->bursts);
    sleep_for(pacer, length - (double)(now_ns() - start));

    uint64_t lasted = MAX(pacer->end_ns ? pacer->end_ns : now_ns(), start) - start;
    pacer->in_bursts_ns += lasted;
    follow_mean(&pacer->lateness_ns, MIN((double)lasted - length, LONGEST_BURST_NS));
    if (!pacer->end_ns)
        switch_to(pacer, 0);
}

static void *run(void *data)
{
    struct pacer *pacer = data;

    /* On a busy machine an ordinary thread wakes late. Without privileges, the gaps make up for that. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    g_mutex_lock(&pacer->lock);
    while (!pacer->end_ns) {
        double length = choose_length(pacer);
        double idle = (length + pacer->lateness_ns) * (1 - pacer->share) / pacer->share;
        double before = g_random_double_range(0, idle);

        sleep_for(pacer, before);
        if (!pacer->end_ns)
            run_burst(pacer, length);
        sleep_for(pacer, idle - before);
    }
    g_mutex_unlock(&pacer->lock);
    return NULL;
}

struct pacer *pacer_new(double budget, void (*switch_burst)(void *data, uint32_t burst), void *data)
{
    struct pacer *pacer = g_new(struct pacer, 1);

    *pacer =
        (struct pacer){.budget = budget, .switch_burst = switch_burst, .data = data, .start_ns = now_ns()};
    g_mutex_init(&pacer->lock);
    g_cond_init(&pacer->stopped);
    pacer_adapt(pacer, &(struct usage){0});
    pacer->thread = g_thread_new("pacer", run, pacer);
    return pacer;
}

void pacer_stop(struct pacer *pacer)
{
    if (!pacer->thread)
        return;
    g_mutex_lock(&pacer->lock);
    pacer->end_ns = now_ns();
    g_cond_signal(&pacer->stopped);
    g_mutex_unlock(&pacer->lock);
    g_thread_join(g_steal_pointer(&pacer->thread));
}

void pacer_free(struct pacer *pacer)
{
    pacer_stop(pacer);
    g_cond_clear(&pacer->stopped);
    g_mutex_clear(&pacer->lock);
    g_free(pacer);
}

double pacer_burst_share(struct pacer *pacer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pacer->lock);

    return (double)pacer->in_bursts_ns /
           (double)((pacer->end_ns ? pacer->end_ns : now_ns()) - pacer->start_ns + 1);
}
