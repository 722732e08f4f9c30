#include "collect/options/event_names.h"

/*
 * Periods, for events by how often they occur. Each gives at most a few hundred ticks a second, and is a
 * prime so that it does not keep step with a loop.
 */
#define OFTEN 20000003
#define REGULARLY 4000037
#define SELDOM 200003

#define HARDWARE(name, config, period)                                                                       \
    {                                                                                                        \
        name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config, period                                             \
    }
#define SOFTWARE(name, config, period)                                                                       \
    {                                                                                                        \
        name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config, period                                             \
    }

static const struct event events[] = {
    HARDWARE("cycles", CPU_CYCLES, OFTEN),
    HARDWARE("cpu-cycles", CPU_CYCLES, OFTEN),
    HARDWARE("ref-cycles", REF_CPU_CYCLES, OFTEN),
    HARDWARE("bus-cycles", BUS_CYCLES, REGULARLY),
    HARDWARE("instructions", INSTRUCTIONS, OFTEN),
    HARDWARE("branches", BRANCH_INSTRUCTIONS, REGULARLY),
    HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS, REGULARLY),
    HARDWARE("branch-misses", BRANCH_MISSES, SELDOM),
    HARDWARE("cache-references", CACHE_REFERENCES, SELDOM),
    HARDWARE("cache-misses", CACHE_MISSES, SELDOM),
    HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND, OFTEN),
    HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND, OFTEN),
    SOFTWARE("cpu-clock", CPU_CLOCK, OFTEN),
    SOFTWARE("task-clock", CPU_CLOCK, OFTEN), /* the same event, since ticks are counted by task anyway */
    SOFTWARE("page-faults", PAGE_FAULTS, 1),
    SOFTWARE("faults", PAGE_FAULTS, 1),
    SOFTWARE("minor-faults", PAGE_FAULTS_MIN, 1),
    SOFTWARE("major-faults", PAGE_FAULTS_MAJ, 1),
    SOFTWARE("context-switches", CONTEXT_SWITCHES, 1),
    SOFTWARE("cs", CONTEXT_SWITCHES, 1),
    SOFTWARE("cpu-migrations", CPU_MIGRATIONS, 1),
    SOFTWARE("migrations", CPU_MIGRATIONS, 1),
    SOFTWARE("alignment-faults", ALIGNMENT_FAULTS, 1),
    SOFTWARE("emulation-faults", EMULATION_FAULTS, 1),
};

const struct event *event_find(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        if (g_str_equal(events[i].name, name))
            return &events[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "", events[i].name);
    }
    fail(error, DBMBPF_ERROR_USAGE, "no event is named '%s'; -e takes %s", name, names->str);
    return NULL;
}

bool event_is_instructions(const struct event *event)
{
    return event->type == PERF_TYPE_HARDWARE && event->config == PERF_COUNT_HW_INSTRUCTIONS;
}

int event_open(const struct event *event, int cpu)
{
    struct perf_event_attr attributes = {
        .type = event->type,
        .config = event->config,
        .sample_period = event->period,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .exclude_idle = event->type == PERF_TYPE_SOFTWARE,
        .exclude_kernel = event_is_instructions(event),
    };

    return perf_event_open(&attributes, -1, cpu);
}
