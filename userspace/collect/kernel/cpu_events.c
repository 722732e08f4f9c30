#include "collect/kernel/cpu_events.h"

#include "collect/kernel/multiplexing.h"
#include "collect/system/descriptor.h"
#include "skeleton.h"

/* One event on one processor. */
struct cpu_event {
    struct bpf_link *link; /* NULL while the processor is offline */
    int fd;                /* the perf event, which the link owns */
    struct event_reading last;
};

struct started_event {
    struct event event;
    struct cpu_event *on_cpu; /* NULL if this number is not in use */
    struct multiplexing multiplexing;
};

struct cpu_events {
    const struct bpf_program *program;
    struct loss_counts *loss_counts;
    int cpu_count;
    struct ring_buffer *changes;
    GMutex lock; /* guards the rest, which the store's thread uses in cpu_events_scale() */
    struct started_event started[1 + RECORDING_MAX_EVENTS];
    bool is_stopped;
};

static int ignore_contents(void *context G_GNUC_UNUSED, void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
    return 0;
}

struct cpu_events *cpu_events_new(struct collector_bpf *programs, struct loss_counts *loss_counts)
{
    int cpu_count = libbpf_num_possible_cpus();
    struct ring_buffer *changes =
        cpu_count > 0 ? ring_buffer__new(bpf_map__fd(programs->maps.cpu_changes), ignore_contents, NULL, NULL)
                      : NULL;

    if (!changes)
        return NULL;
    struct cpu_events *events = g_new(struct cpu_events, 1);
    *events = (struct cpu_events){.program = programs->progs.on_tick,
                                  .loss_counts = loss_counts,
                                  .cpu_count = cpu_count,
                                  .changes = changes};
    g_mutex_init(&events->lock);
    return events;
}

/* Returns whether the event is still on, which shows in that its enabled time has advanced. */
static bool take_reading(struct started_event *started, struct cpu_event *own)
{
    struct event_reading before = own->last;

    if (!own->link || read(own->fd, &own->last, sizeof(own->last)) != sizeof(own->last))
        return false;
    multiplexing_add(&started->multiplexing, before, own->last);
    return own->last.enabled_ns > before.enabled_ns;
}

static void close_on(struct started_event *started, int cpu)
{
    take_reading(started, &started->on_cpu[cpu]);
    bpf_link__destroy(g_steal_pointer(&started->on_cpu[cpu].link));
}

/* A failure sets errno, to ENODEV if the processor is offline. */
static bool open_on(struct cpu_events *events, uint32_t id, int cpu)
{
    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = id);
    struct cpu_event *own = &events->started[id].on_cpu[cpu];

    *own = (struct cpu_event){.fd = event_open(&events->started[id].event, cpu)};
    if (own->fd >= 0)
        own->link = bpf_program__attach_perf_event_opts(events->program, own->fd, &options);
    if (!own->link)
        descriptor_close(&own->fd);
    return own->link != NULL;
}

static void close_everywhere(const struct cpu_events *events, struct started_event *started)
{
    for (int cpu = 0; started->on_cpu && cpu < events->cpu_count; cpu++)
        close_on(started, cpu);
}

bool cpu_events_start(struct cpu_events *events, const struct event *event, uint32_t id, GError **error)
{
    struct started_event *started = &events->started[id];
    bool has_any = false;
    int cpu = 0;

    *started = (struct started_event){.event = *event, .on_cpu = g_new0(struct cpu_event, events->cpu_count)};
    for (; cpu < events->cpu_count && (open_on(events, id, cpu) || errno == ENODEV); cpu++)
        has_any |= started->on_cpu[cpu].link != NULL;
    if (has_any && cpu == events->cpu_count) {
        g_debug("sampling the event '%s'", event->name);
        return true;
    }
    if (errno == ENOENT || errno == ENODEV || errno == EOPNOTSUPP)
        fail(error, DBMBPF_ERROR_UNSUPPORTED,
             "this machine cannot sample the event '%s'; hardware events need a PMU (see 'dbmbpf doctor')",
             event->name);
    else
        fail_errno(error, errno, "cannot open the event '%s' on processor %d", event->name, cpu);
    close_everywhere(events, started);
    g_clear_pointer(&started->on_cpu, g_free);
    return false;
}

void cpu_events_stop(struct cpu_events *events)
{
    cpu_events_reopen(events);
    g_mutex_lock(&events->lock);
    for (size_t id = 0; id < G_N_ELEMENTS(events->started); id++)
        close_everywhere(events, &events->started[id]);
    events->is_stopped = true;
    g_mutex_unlock(&events->lock);
}

void cpu_events_free(struct cpu_events *events)
{
    cpu_events_stop(events);
    for (size_t id = 0; id < G_N_ELEMENTS(events->started); id++)
        g_free(events->started[id].on_cpu);
    ring_buffer__free(events->changes);
    g_mutex_clear(&events->lock);
    g_free(events);
}

int cpu_events_fd(const struct cpu_events *events)
{
    return ring_buffer__epoll_fd(events->changes);
}

/* It takes two readings, since the first may include time from before the event was turned off. */
static bool is_on(struct started_event *started, int cpu)
{
    take_reading(started, &started->on_cpu[cpu]);
    return take_reading(started, &started->on_cpu[cpu]);
}

/*
 * Returns whether any event was opened and is on. One that is opened too early in the processor's start stays
 * off, and is opened again at the next announcement.
 */
static bool reopen_on(struct cpu_events *events, int cpu)
{
    bool has_come = false;

    for (uint32_t id = 0; id < G_N_ELEMENTS(events->started); id++) {
        struct started_event *started = &events->started[id];

        if (!started->on_cpu || is_on(started, cpu))
            continue;
        close_on(started, cpu);
        if (open_on(events, id, cpu)) {
            has_come |= is_on(started, cpu);
        } else if (errno != ENODEV) {
            g_autofree char *detail = g_strdup_printf("%s could not be opened again on processor %d: %s",
                                                      started->event.name, cpu, g_strerror(errno));

            loss_counts_add(events->loss_counts, LOSS_CPU_ONLINE, detail, 1);
        }
    }
    return has_come;
}

bool cpu_events_reopen(struct cpu_events *events)
{
    unsigned come = 0;

    if (ring_buffer__consume(events->changes) <= 0)
        return false;
    g_mutex_lock(&events->lock);
    for (int cpu = 0; !events->is_stopped && cpu < events->cpu_count; cpu++)
        come += reopen_on(events, cpu);
    g_mutex_unlock(&events->lock);
    loss_counts_add(events->loss_counts, LOSS_CPU_ONLINE, NULL, come);
    return come > 0;
}

static void end_round(const struct cpu_events *events, struct started_event *started)
{
    loss_counts_add(events->loss_counts, LOSS_MULTIPLEXED, started->event.name,
                    multiplexing_took_place(&started->multiplexing));
    loss_counts_add(events->loss_counts, LOSS_UNSCHEDULED, started->event.name,
                    started->multiplexing.was_starved);
    multiplexing_start_round(&started->multiplexing);
}

/*
 * Only events that need a hardware counter are multiplexed. Reading the others would needlessly interrupt
 * every processor.
 */
static bool needs_counter(const struct started_event *started)
{
    return started->on_cpu && started->event.type != PERF_TYPE_SOFTWARE;
}

void cpu_events_scale(struct cpu_events *events, const struct ebpf_key *keys, uint64_t *counts, size_t length)
{
    g_mutex_lock(&events->lock);
    for (size_t id = 0; id < G_N_ELEMENTS(events->started); id++) {
        struct started_event *started = &events->started[id];

        if (!needs_counter(started))
            continue;
        for (int cpu = 0; cpu < events->cpu_count; cpu++)
            take_reading(started, &started->on_cpu[cpu]);
        for (size_t i = 0; i < length; i++) {
            if (keys[i].event == id)
                counts[i] = multiplexing_scale(&started->multiplexing, counts[i]);
        }
        end_round(events, started);
    }
    g_mutex_unlock(&events->lock);
}
