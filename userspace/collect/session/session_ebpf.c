#include "collect/session/session_ebpf.h"

#include "collect/kernel/capability.h"
#include "collect/kernel/probes.h"

/* Odd, so that it does not keep step with periodic work. */
#define TICK_HZ 99

/* A report has room for the cause, but not for the remedy after it. */
void session_ebpf_explain_no_ticks(struct session *session, const GError *reason)
{
    g_debug("there will be no ticks: %s", reason->message);
    session->info.why_no_ticks = session_format(session, "%.*s (see 'dbmbpf doctor')",
                                                (int)strcspn(reason->message, ";"), reason->message);
}

static void start_clock(struct session *session)
{
    const struct record_options *options = session->options;
    uint32_t hz = options->mode == MODE_SAMPLED ? budget_tick_hz(options->budget, TICK_HZ) : TICK_HZ;
    struct event clock = {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, NS_PER_SECOND / hz};
    g_autoptr(GError) no_ticks = NULL;

    if (cpu_events_start(ebpf_events(session->ebpf), &clock, 0, &no_ticks))
        session->info.tick_hz = hz;
    else
        session_ebpf_explain_no_ticks(session, no_ticks);
}

static bool start_event(struct session *session, const struct event *event, GError **error)
{
    if (!cpu_events_start(ebpf_events(session->ebpf), event, session->sampled_events->len + 1, error))
        return false;
    g_ptr_array_add(session->sampled_events, (void *)event);
    return true;
}

static bool start_events(struct session *session, GError **error)
{
    const struct record_options *options = session->options;
    const struct event *instructions = event_find("instructions", NULL);

    for (unsigned i = 0; i < options->event_count; i++) {
        if (!start_event(session, options->events[i], error))
            return false;
    }
    /* Without a PMU this fails, and the estimates go by time. */
    if (options->mode == MODE_SAMPLED && options->event_count < RECORDING_MAX_EVENTS &&
        !g_ptr_array_find(session->sampled_events, instructions, NULL))
        start_event(session, instructions, NULL);
    return true;
}

bool session_ebpf_start(struct session *session, enum watch_scope scope, uint64_t cgroup_id, GError **error)
{
    if (!capability_require(CAPABILITY_BPF, error) || !capability_require(CAPABILITY_KERNEL_READS, error) ||
        !capability_require(CAPABILITY_BTF, error) || !capability_require(CAPABILITY_PERF_EVENTS, error) ||
        (session->options->scope != SCOPE_COMMAND && !capability_require(CAPABILITY_UPROBES, error)) ||
        !(session->ebpf = ebpf_new(scope, cgroup_id, session->loss_counts, error)))
        return false;
    session->mapping_feed = mapping_feed_new(error);
    if (!session->mapping_feed) {
        g_clear_pointer(&session->ebpf, ebpf_free);
        return false;
    }
    session_wake_on(session, mapping_feed_fd(session->mapping_feed));
    session_wake_on(session, cpu_events_fd(ebpf_events(session->ebpf)));
    start_clock(session);
    return start_events(session, error);
}

void session_ebpf_free(struct session *session)
{
    g_clear_pointer(&session->mapping_feed, mapping_feed_free);
    g_clear_pointer(&session->ebpf, ebpf_free);
}

static bool has_loaded(const struct recorded_process *recorded, const struct module_file *file)
{
    for (guint i = 0; recorded->ebpf_modules && i < recorded->ebpf_modules->len; i++) {
        if (mapped_module_in(recorded->ebpf_modules, i)->file == file)
            return true;
    }
    return false;
}

/* In an attach, the counting of a module stops with its probes. */
void session_ebpf_release_for_writers(struct session *session)
{
    g_autoptr(GPtrArray) files = probes_release_for_writers(ebpf_probes(session->ebpf));
    const char *loss = session->options->scope == SCOPE_COMMAND ? LOSS_UNTRACED : LOSS_UNREADABLE_MODULE;

    for (guint i = 0; i < files->len; i++) {
        const struct module_file *file = files->pdata[i];
        g_autofree char *detail = g_strdup_printf("%s was opened for writing", image_label(file->image));

        g_debug("detached the uprobes, since %s", detail);
        for (guint j = 0; j < session->recorded_processes->len; j++)
            loss_counts_add(session->loss_counts, loss, detail,
                            has_loaded(session->recorded_processes->pdata[j], file));
    }
}
