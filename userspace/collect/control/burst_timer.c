#include "collect/control/burst_timer.h"

#include "collect/system/moment.h"

#include <sched.h>

#define SHORTEST_BURST_NS (2.0 * NS_PER_MS)
#define LONGEST_BURST_NS (100.0 * NS_PER_MS)
/* Each burst is longer than the planned length by a random factor between 1 and this. */
#define BURST_SPREAD 2.5

struct burst_timer {
    double budget;
    void (*set_burst)(void *data, uint32_t burst);
    void *data;
    GThread *thread;

    /* Guards the rest. The timer's thread holds it except while it sleeps or calls `set_burst`. */
    GMutex lock;
    GCond stopped;
    uint64_t start_ns;
    uint64_t end_ns; /* 0 until it is stopped */
    double share;    /* of the time, that bursts are to take */
    uint32_t bursts;
    uint64_t in_bursts_ns;
    double lateness_ns; /* the recent mean by which bursts outlasted their plan */
    double change_ns;   /* the recent mean CPU time of one call of `set_burst` */
};

void burst_timer_adapt(struct burst_timer *timer, const struct usage *usage)
{
    g_mutex_lock(&timer->lock);
    timer->share = budget_burst_share(timer->budget, usage);
    g_mutex_unlock(&timer->lock);
}

/* Returns early once the timer is stopped. */
static void sleep_for(struct burst_timer *timer, double nanoseconds)
{
    gint64 until = g_get_monotonic_time() + (gint64)(nanoseconds / 1000);

    while (!timer->end_ns && g_cond_wait_until(&timer->stopped, &timer->lock, until))
        continue;
}

/* An exponential moving average, over about eight values. */
static void follow_mean(double *mean, double value)
{
    *mean += (value - *mean) / 8;
}

static void change_burst(struct burst_timer *timer, uint32_t burst)
{
    uint64_t before = thread_cpu_ns();

    g_mutex_unlock(&timer->lock);
    timer->set_burst(timer->data, burst);
    g_mutex_lock(&timer->lock);
    follow_mean(&timer->change_ns, (double)(thread_cpu_ns() - before));
}

/*
 * With many processes, writing the gates takes long. There are then fewer and longer bursts, so that the two
 * writes for each burst stay within their part of the budget.
 */
static double choose_length(const struct burst_timer *timer)
{
    double affordable = 2 * timer->change_ns * timer->share / (timer->budget * BUDGET_FOR_GATE_WRITES);

    return CLAMP(affordable, SHORTEST_BURST_NS, LONGEST_BURST_NS) * g_random_double_range(1, BURST_SPREAD);
}

static void run_burst(struct burst_timer *timer, double length)
{
    uint64_t start = now_ns();

    change_burst(timer, ++timer->bursts);
    sleep_for(timer, length - (double)(now_ns() - start));

    uint64_t lasted = MAX(timer->end_ns ? timer->end_ns : now_ns(), start) - start;
    timer->in_bursts_ns += lasted;
    follow_mean(&timer->lateness_ns, MIN((double)lasted - length, LONGEST_BURST_NS));
    if (!timer->end_ns)
        change_burst(timer, 0);
}

static void *run(void *data)
{
    struct burst_timer *timer = data;

    /*
     * On a busy machine an ordinary thread wakes late, which makes bursts too long. Without privileges this
     * call fails, and the gaps grow by `lateness_ns` instead.
     */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    g_mutex_lock(&timer->lock);
    while (!timer->end_ns) {
        double length = choose_length(timer);
        double idle = (length + timer->lateness_ns) * (1 - timer->share) / timer->share;
        double before = g_random_double_range(0, idle);

        sleep_for(timer, before);
        if (!timer->end_ns)
            run_burst(timer, length);
        sleep_for(timer, idle - before);
    }
    g_mutex_unlock(&timer->lock);
    return NULL;
}

struct burst_timer *burst_timer_new(double budget, void (*set_burst)(void *data, uint32_t burst), void *data)
{
    struct burst_timer *timer = g_new(struct burst_timer, 1);

    *timer =
        (struct burst_timer){.budget = budget, .set_burst = set_burst, .data = data, .start_ns = now_ns()};
    g_mutex_init(&timer->lock);
    g_cond_init(&timer->stopped);
    burst_timer_adapt(timer, &(struct usage){0});
    timer->thread = g_thread_new("bursts", run, timer);
    return timer;
}

void burst_timer_stop(struct burst_timer *timer)
{
    if (!timer->thread)
        return;
    g_mutex_lock(&timer->lock);
    timer->end_ns = now_ns();
    g_cond_signal(&timer->stopped);
    g_mutex_unlock(&timer->lock);
    g_thread_join(g_steal_pointer(&timer->thread));
}

void burst_timer_free(struct burst_timer *timer)
{
    burst_timer_stop(timer);
    g_cond_clear(&timer->stopped);
    g_mutex_clear(&timer->lock);
    g_free(timer);
}

double burst_timer_burst_share(struct burst_timer *timer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&timer->lock);

    return (double)timer->in_bursts_ns /
           (double)((timer->end_ns ? timer->end_ns : now_ns()) - timer->start_ns + 1);
}
