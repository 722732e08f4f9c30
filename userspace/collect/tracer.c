#include "collect/tracer.h"

#include "collect/descriptor.h"
#include "collect/moment.h"
#include "collect/perf_event.h"
#include "collect/probes.h"
#include "trace.skel.h"

#include <bpf/bpf.h>

struct tracer {
    struct trace_bpf *programs;
    struct ring_buffer *notifications;
    struct probes *probes;
    struct tally *tally;
    GPtrArray *tick_links;
    bool odd; /* which map is being counted in */
    uint64_t tallied[TRACE_LOSS_COUNT];
};

static int log_for_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN)
        g_logv("libbpf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

static int ignore_contents(void *context G_GNUC_UNUSED, void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
    return 0;
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

static bool load(struct tracer *tracer, bool wants_notifications)
{
    struct trace_bpf *programs = tracer->programs = trace_bpf__open();

    if (!programs)
        return false;
    programs->rodata->wants_notifications = wants_notifications;
    if (trace_bpf__load(programs) != 0)
        return false;
    programs->links.on_exec = bpf_program__attach(programs->progs.on_exec);
    if (!programs->links.on_exec)
        return false;
    tracer->notifications =
        ring_buffer__new(bpf_map__fd(programs->maps.notifications), ignore_contents, NULL, NULL);
    tracer->probes = probes_new(programs);
    return tracer->notifications != NULL;
}

struct tracer *tracer_new(bool wants_notifications, struct tally *tally, GError **error)
{
    struct tracer *tracer = g_new0(struct tracer, 1);

    g_log_writer_default_set_use_stderr(TRUE);
    libbpf_set_print(log_for_libbpf);
    tracer->tally = tally;
    tracer->tick_links = g_ptr_array_new_with_free_func(destroy_link);
    if (load(tracer, wants_notifications))
        return tracer;
    fail(error, DBMBPF_ERROR_UNSUPPORTED,
         "the kernel did not load the BPF programs: %s; see 'dbmbpf doctor', and set "
         "G_MESSAGES_DEBUG=libbpf for details",
         g_strerror(errno));
    tracer_free(tracer);
    return NULL;
}

void tracer_free(struct tracer *tracer)
{
    g_ptr_array_unref(tracer->tick_links);
    g_clear_pointer(&tracer->probes, probes_free);
    ring_buffer__free(tracer->notifications);
    trace_bpf__destroy(tracer->programs);
    g_free(tracer);
}

struct trace_bpf *tracer_programs(const struct tracer *tracer)
{
    return tracer->programs;
}

struct probes *tracer_probes(const struct tracer *tracer)
{
    return tracer->probes;
}

static bool start_ticks_on(struct tracer *tracer, int cpu)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = NS_PER_SECOND / TICK_HZ,
        .disabled = 1,
        .exclude_idle = 1,
    };
    int event = perf_event_open(&attributes, -1, cpu);

    if (event < 0)
        return errno == ENODEV; /* the processor is offline */
    struct bpf_link *link = bpf_program__attach_perf_event(tracer->programs->progs.on_tick, event);
    if (link)
        g_ptr_array_add(tracer->tick_links, link);
    else
        descriptor_close(&event);
    return link != NULL;
}

bool tracer_start_ticks(struct tracer *tracer, GError **error)
{
    int cpus = libbpf_num_possible_cpus();

    if (cpus < 0)
        return fail_errno(error, -cpus, "cannot count the processors");
    for (int cpu = 0; cpu < cpus; cpu++) {
        if (!start_ticks_on(tracer, cpu)) {
            fail_errno(error, errno, "cannot open a timer on processor %d", cpu);
            tracer_stop_ticks(tracer);
            return false;
        }
    }
    return true;
}

void tracer_stop_ticks(struct tracer *tracer)
{
    g_ptr_array_set_size(tracer->tick_links, 0);
}

int tracer_notifications(const struct tracer *tracer)
{
    return bpf_map__fd(tracer->programs->maps.notifications);
}

bool tracer_take_notifications(struct tracer *tracer)
{
    return ring_buffer__consume(tracer->notifications) > 0;
}

static void tally_losses(struct tracer *tracer)
{
    static const char *const names[TRACE_LOSS_COUNT] = {
        [TRACE_LOST_TICKS] = LOSS_TICKS,
        [TRACE_LOST_TICK_SETS] = LOSS_TICK_REGIONS,
        [TRACE_LOST_PROBES] = LOSS_PROBES,
    };

    for (int i = 0; i < TRACE_LOSS_COUNT; i++) {
        uint64_t total = __atomic_load_n(&tracer->programs->bss->losses[i], __ATOMIC_RELAXED);

        tally_add(tracer->tally, names[i], NULL, total - tracer->tallied[i]);
        tracer->tallied[i] = total;
    }
}

static int counts_map(const struct tracer *tracer, bool odd)
{
    return bpf_map__fd(odd ? tracer->programs->maps.odd_counts : tracer->programs->maps.even_counts);
}

void tracer_drain(struct tracer *tracer, GArray *counts)
{
    g_autofree struct trace_key *keys = g_new(struct trace_key, TRACE_MAX_KEYS);
    g_autofree uint64_t *values = g_new(uint64_t, TRACE_MAX_KEYS);
    int full = counts_map(tracer, tracer->odd);
    int spare = counts_map(tracer, !tracer->odd);
    __u32 first = 0;
    __u32 position = 0;
    __u32 length = TRACE_MAX_KEYS;

    /* After a failure of either call the counts are still in a map, and a later call takes them. */
    if (bpf_map_update_elem(bpf_map__fd(tracer->programs->maps.current_counts), &first, &spare, BPF_ANY) != 0)
        return;
    tracer->odd = !tracer->odd;
    if (bpf_map_lookup_and_delete_batch(full, NULL, &position, keys, values, &length, NULL) != 0 &&
        errno != ENOENT)
        return;
    for (__u32 i = 0; i < length; i++)
        g_array_append_vals(counts, &(struct trace_count){keys[i], values[i]}, 1);
    tally_losses(tracer);
}
