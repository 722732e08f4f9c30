#include "collect/control/burst_timer.h"

#include "collect/system/moment.h"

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

struct burst_timer {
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

void burst_timer_adapt(struct burst_timer *burst_timer, const struct usage *usage)
{
    double left = burst_timer->budget * (1 - MOST_FOR_SWITCHING) - usage_fixed_overhead(usage);

    g_mutex_lock(&burst_timer->lock);
    burst_timer->share =
        MIN(MAX(left, burst_timer->budget * LEAST_FOR_BURSTS) / WORST_TWIN_SLOWDOWN, LARGEST_SHARE);
    g_mutex_unlock(&burst_timer->lock);
}

static void sleep_for(struct burst_timer *burst_timer, double nanoseconds)
{
    gint64 until = g_get_monotonic_time() + (gint64)(nanoseconds / 1000);

    while (!burst_timer->end_ns && g_cond_wait_until(&burst_timer->stopped, &burst_timer->lock, until))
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

static void switch_to(struct burst_timer *burst_timer, uint32_t burst)
{
    uint64_t before = thread_cpu_ns();

    g_mutex_unlock(&burst_timer->lock);
    burst_timer->switch_burst(burst_timer->data, burst);
    g_mutex_lock(&burst_timer->lock);
    follow_mean(&burst_timer->switch_ns, (double)(thread_cpu_ns() - before));
}

/* With many processes a switch takes long, so there are fewer and longer bursts. */
static double choose_length(const struct burst_timer *burst_timer)
{
    double affordable =
        2 * burst_timer->switch_ns * burst_timer->share / (burst_timer->budget * MOST_FOR_SWITCHING);

    return CLAMP(affordable, SHORTEST_BURST_NS, LONGEST_BURST_NS) * g_random_double_range(1, BURST_SPREAD);
}

static void run_burst(struct burst_timer *burst_timer, double length)
{
    uint64_t start = now_ns();

    switch_to(burst_timer, ++burst_timer->bursts);
    sleep_for(burst_timer, length - (double)(now_ns() - start));

    uint64_t lasted = MAX(burst_timer->end_ns ? burst_timer->end_ns : now_ns(), start) - start;
    burst_timer->in_bursts_ns += lasted;
    follow_mean(&burst_timer->lateness_ns, MIN((double)lasted - length, LONGEST_BURST_NS));
    if (!burst_timer->end_ns)
        switch_to(burst_timer, 0);
}

static void *run(void *data)
{
    struct burst_timer *burst_timer = data;

    /* On a busy machine an ordinary thread wakes late. Without privileges, the gaps make up for that. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    g_mutex_lock(&burst_timer->lock);
    while (!burst_timer->end_ns) {
        double length = choose_length(burst_timer);
        double idle = (length + burst_timer->lateness_ns) * (1 - burst_timer->share) / burst_timer->share;
        double before = g_random_double_range(0, idle);

        sleep_for(burst_timer, before);
        if (!burst_timer->end_ns)
            run_burst(burst_timer, length);
        sleep_for(burst_timer, idle - before);
    }
    g_mutex_unlock(&burst_timer->lock);
    return NULL;
}

struct burst_timer *burst_timer_new(double budget, void (*switch_burst)(void *data, uint32_t burst),
                                    void *data)
{
    struct burst_timer *burst_timer = g_new(struct burst_timer, 1);

    *burst_timer = (struct burst_timer){
        .budget = budget, .switch_burst = switch_burst, .data = data, .start_ns = now_ns()};
    g_mutex_init(&burst_timer->lock);
    g_cond_init(&burst_timer->stopped);
    burst_timer_adapt(burst_timer, &(struct usage){0});
    burst_timer->thread = g_thread_new("pacer", run, burst_timer);
    return burst_timer;
}

void burst_timer_stop(struct burst_timer *burst_timer)
{
    if (!burst_timer->thread)
        return;
    g_mutex_lock(&burst_timer->lock);
    burst_timer->end_ns = now_ns();
    g_cond_signal(&burst_timer->stopped);
    g_mutex_unlock(&burst_timer->lock);
    g_thread_join(g_steal_pointer(&burst_timer->thread));
}

void burst_timer_free(struct burst_timer *burst_timer)
{
    burst_timer_stop(burst_timer);
    g_cond_clear(&burst_timer->stopped);
    g_mutex_clear(&burst_timer->lock);
    g_free(burst_timer);
}

double burst_timer_burst_share(struct burst_timer *burst_timer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&burst_timer->lock);

    return (double)burst_timer->in_bursts_ns /
           (double)((burst_timer->end_ns ? burst_timer->end_ns : now_ns()) - burst_timer->start_ns + 1);
}
