#include "recording/merge/plan.h"

#include "recording/ending.h"
#include "recording/sqlite/database.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_TABLES                                                                                        \
    (TABLE_BIT(TABLE_MODULES) | TABLE_BIT(TABLE_INFO) | TABLE_BIT(TABLE_SOURCES) | TABLE_BIT(TABLE_EVENTS))
#define REMARK(plan, ...) g_ptr_array_add((plan)->remarks, g_strdup_printf(__VA_ARGS__))

static void free_input(void *input)
{
    recording_free(input);
}

void merge_plan_init(struct merge_plan *plan)
{
    *plan = (struct merge_plan){
        .inputs = g_ptr_array_new_with_free_func(free_input),
        .chosen = g_hash_table_new(g_str_hash, g_str_equal),
        .remarks = g_ptr_array_new_with_free_func(g_free),
        .used = g_ptr_array_new(),
    };
}

void merge_plan_clear(struct merge_plan *plan)
{
    g_ptr_array_unref(plan->used);
    g_ptr_array_unref(plan->remarks);
    g_hash_table_unref(plan->chosen);
    g_ptr_array_unref(plan->inputs);
}

/* Of two copies of one recording, the later holds all that the earlier does. */
static bool is_later(const struct recording_source *a, const struct recording_source *b)
{
    return a->finished != b->finished ? a->finished : a->duration_ns > b->duration_ns;
}

bool merge_plan_add(struct merge_plan *plan, const char *path, GError **error)
{
    struct recording *input = recording_read_tables(path, HEADER_TABLES, error);

    if (!input) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    g_ptr_array_add(plan->inputs, input);
    for (guint i = 0; i < input->sources->len; i++) {
        struct recording_source *source = input->sources->pdata[i];
        const struct recording_source *other_copy = g_hash_table_lookup(plan->chosen, source->identity);

        if (!other_copy || is_later(source, other_copy))
            g_hash_table_insert(plan->chosen, (void *)source->identity, source);
    }
    return true;
}

bool merge_plan_uses(const struct merge_plan *plan, const struct recording *input)
{
    for (guint i = 0; i < input->sources->len; i++) {
        if (merge_plan_takes(plan, input->sources->pdata[i]))
            return true;
    }
    return false;
}

static void find_used(struct merge_plan *plan)
{
    const char *example = NULL;
    guint repeats = 0;

    for (guint i = 0; i < plan->inputs->len; i++) {
        struct recording *input = plan->inputs->pdata[i];

        if (merge_plan_uses(plan, input))
            g_ptr_array_add(plan->used, input);
        for (guint j = 0; j < input->sources->len; j++) {
            if (!merge_plan_takes(plan, input->sources->pdata[j]) && repeats++ == 0)
                example = input->path;
        }
    }
    if (repeats)
        REMARK(plan, "a recording that was given again counts once: %u such, the first in %s", repeats,
               example);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Describes how a recording counted. Two recordings can be merged only if their descriptions are equal. */
static char *describe_method(const struct recording_info *info)
{
    g_auto(GStrv) regions = g_strsplit(info->region_filter, ", ", -1);
    GString *text = g_string_new(NULL);

    if (info->mode == MODE_EVERY)
        g_string_append_printf(text, "--every %u", info->every);
    else
        g_string_append(text, info->mode == MODE_EXACT ? "--mode exact" : "--mode sampled");
    qsort(regions, g_strv_length(regions), sizeof *regions, compare_names);
    for (char **region = regions; *region; region++)
        g_string_append_printf(text, " --region %s", *region);
    if (!info->tsc_hz)
        g_string_append(text, " and no known clock rate");
    return g_string_free(text, FALSE);
}

static bool check_methods(const struct merge_plan *plan, GError **error)
{
    const struct recording *first = plan->used->pdata[0];
    g_autofree char *wanted = describe_method(&first->info);

    for (guint i = 1; i < plan->used->len; i++) {
        const struct recording *input = plan->used->pdata[i];
        g_autofree char *method = describe_method(&input->info);

        if (!g_str_equal(method, wanted))
            return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                        "%s was recorded with %s, but %s with %s; merge only recordings that were made alike",
                        input->path, method, first->path, wanted);
    }
    return true;
}

/* Sums over both kinds would hold the library code of some runs, and not that of others. */
static bool check_coverage(const struct merge_plan *plan, GError **error)
{
    const struct recording *of_all = NULL, *of_annotated = NULL;

    for (guint i = plan->used->len; i-- > 0;) {
        const struct recording *input = plan->used->pdata[i];

        of_all = input->has_all_modules ? input : of_all;
        of_annotated = recording_is_annotated_only(input) ? input : of_annotated;
    }
    return !of_all || !of_annotated ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "%s counts all modules, and %s only the annotated ones; merge only recordings that were made "
                "with the same --modules",
                of_all->path, of_annotated->path);
}

static const char *if_same(const char *a, const char *b)
{
    return g_str_equal(a, b) ? a : "";
}

/* Changes `whole` so that it describes `part` too. */
static void blend(struct recording_info *whole, const struct recording_info *part)
{
    whole->scope = whole->scope == part->scope ? part->scope : SCOPE_MACHINE;
    whole->pid = whole->pid == part->pid ? part->pid : 0;
    whole->command = if_same(whole->command, part->command);
    whole->cgroup = if_same(whole->cgroup, part->cgroup);
    whole->host = if_same(whole->host, part->host);
    whole->ending = ending_blend(whole->ending, part->ending);
    whole->budget = MAX(whole->budget, part->budget);
    whole->overhead = MAX(whole->overhead, part->overhead);
    whole->has_targets &= part->has_targets;
    whole->interval = whole->interval && part->interval ? MAX(whole->interval, part->interval) : 0;
    /* The lowest rate wins, since ticks can be thinned out but not made up. */
    if (part->tick_hz && (!whole->tick_hz || part->tick_hz < whole->tick_hz)) {
        whole->tick_hz = part->tick_hz;
        whole->why_no_ticks = "";
    }
}

static void cover_all_sources(struct merge_plan *plan)
{
    g_autoptr(GList) sources = g_hash_table_get_values(plan->chosen);
    struct recording_info *info = &plan->info;

    info->started_us = INT64_MAX;
    info->duration_ns = 0;
    info->burst_share = 0;
    for (const GList *link = sources; link; link = link->next)
        info->started_us = MIN(info->started_us, ((const struct recording_source *)link->data)->started_us);
    for (const GList *link = sources; link; link = link->next) {
        const struct recording_source *source = link->data;

        info->duration_ns = MAX(info->duration_ns, source_delay_ns(info, source) + source->duration_ns);
        info->burst_share += source->burst_share / g_hash_table_size(plan->chosen);
    }
}

static bool is_same_event(const struct recording_event *a, const struct recording_event *b)
{
    return g_str_equal(a->name, b->name) && a->is_instructions == b->is_instructions;
}

const struct recording_event *merge_plan_event(const struct merge_plan *plan,
                                               const struct recording_event *event)
{
    for (uint32_t i = 0; i < plan->event_count; i++) {
        if (is_same_event(&plan->events[i], event))
            return &plan->events[i];
    }
    return NULL;
}

/* 0 if the input lacks the event. */
static uint64_t period_in(const struct recording *input, const struct recording_event *event)
{
    for (guint i = 0; i < input->events->len; i++) {
        const struct recording_event *own = input->events->pdata[i];

        if (is_same_event(own, event))
            return own->period;
    }
    return 0;
}

/*
 * Keeps the events that every input has, each at its longest period. A sum over only some of the inputs would
 * pass for the whole.
 */
static void keep_common_events(struct merge_plan *plan)
{
    const struct recording *first = plan->used->pdata[0];

    for (guint i = 0; i < first->events->len; i++) {
        struct recording_event event = *(const struct recording_event *)first->events->pdata[i];
        uint64_t shortest = event.period;

        for (guint j = 1; j < plan->used->len; j++) {
            uint64_t period = period_in(plan->used->pdata[j], &event);

            shortest = MIN(shortest, period);
            event.period = MAX(event.period, period);
        }
        if (!shortest)
            continue;
        if (shortest != event.period)
            REMARK(plan, "samples of %s were scaled down to its longest period, %" PRIu64, event.name,
                   event.period);
        event.id = plan->event_count + 1;
        plan->events[plan->event_count++] = event;
    }
}

static void remark_on_changes(struct merge_plan *plan)
{
    g_autoptr(GHashTable) events = g_hash_table_new(g_str_hash, g_str_equal);
    bool targets = false, intervals = false;

    for (guint i = 0; i < plan->used->len; i++) {
        const struct recording *input = plan->used->pdata[i];

        targets |= input->info.has_targets != plan->info.has_targets;
        intervals |= input->info.interval != plan->info.interval;
        for (guint j = 0; j < input->events->len; j++) {
            const struct recording_event *event = input->events->pdata[j];

            if (!merge_plan_event(plan, event) && g_hash_table_add(events, (void *)event->name))
                REMARK(plan, "the event %s is left out, since not every input has it", event->name);
        }
    }
    if (targets)
        REMARK(
            plan,
            "the targets of indirect transfers are left out, since not every input was recorded with --cti");
    if (intervals && plan->info.interval)
        REMARK(plan,
               "intervals differ in length; the longest, of %" PRIu64 " instructions, now holds for all",
               plan->info.interval);
    else if (intervals)
        REMARK(plan, "intervals are left out, since not every input has them");
}

/* The clocks that order the threads of two recordings cannot be compared. */
static bool check_untraced(const struct merge_plan *plan, GError **error)
{
    for (guint i = 0; i < plan->used->len; i++) {
        const struct recording *input = plan->used->pdata[i];

        if (input->info.has_traces)
            return fail(
                error, DBMBPF_ERROR_UNSUPPORTED,
                "%s holds traces, which cannot be merged; read it on its own, or record without --trace",
                input->path);
    }
    return true;
}

bool merge_plan_settle(struct merge_plan *plan, GError **error)
{
    find_used(plan);
    if (!check_untraced(plan, error) || !check_methods(plan, error) || !check_coverage(plan, error))
        return false;
    plan->info = ((const struct recording *)plan->used->pdata[0])->info;
    for (guint i = 1; i < plan->used->len; i++)
        blend(&plan->info, &((const struct recording *)plan->used->pdata[i])->info);
    cover_all_sources(plan);
    keep_common_events(plan);
    remark_on_changes(plan);
    return true;
}
