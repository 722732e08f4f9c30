#include "analysis/report/report_notices.h"

#include "analysis/report/coverage_notices.h"
#include "analysis/report/estimate_notices.h"
#include "analysis/report/name_list.h"
#include "analysis/report/time_notices.h"
#include "recording/losses.h"

#include <inttypes.h>
#include <string.h>

/* Whether nothing but sampling keeps the counts from being exact. */
static bool is_sound(const struct join *join)
{
    if (join->cut_off || owners_lost_counts(join->owners))
        return false;
    for (guint i = 0; i < join->planner->plans->len; i++) {
        const struct plan *plan = join->planner->plans->pdata[i];

        if (plan->ran_inexact_block)
            return false;
    }
    return true;
}

/* A translated module has many parts, and a translated function many fragments. */
static void add_once(struct name_list *list, GHashTable *listed, const char *name, bool is_symbol)
{
    if (g_hash_table_add(listed, (void *)name))
        name_list_add(list, name, is_symbol);
}

static void report_modules(struct document *document, const struct join *join)
{
    g_autoptr(GHashTable) listed_missing = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) listed_damaged = g_hash_table_new(g_str_hash, g_str_equal);
    struct name_list missing = {0}, damaged = {0}, refused = {0};

    for (guint i = 0; i < join->recording->modules->len; i++) {
        const struct module *module = join->recording->modules->pdata[i];

        if (module->is_damaged || (module->notes && sums_has_unexplained(join->sums, module)))
            add_once(&damaged, listed_damaged, module->path, false);
        else if (!module->notes)
            add_once(&missing, listed_missing, module->path, false);
        for (uint32_t j = 0; module->notes && j < module->notes->function_count; j++) {
            if (!function_has_blocks(&module->notes->functions[j]))
                name_list_add(&refused, module->notes->functions[j].name, true);
        }
    }
    name_list_report(&missing, document, "missing_module",
                     "Modules left out, because the collector did not get to store their notes, or merge "
                     "found them damaged");
    name_list_report(&damaged, document, "damaged_module",
                     "Modules whose counts are missing, or partly so, because their notes or their copies in "
                     "the recording are damaged");
    name_list_report(&refused, document, "uncountable_functions",
                     "Functions that cannot be counted (dbmbpf inspect says why)");
}

static bool has_line(const struct plan *plan)
{
    return lines_find(plan->module->lines, plan->function->code.start).file != NULL;
}

/* Translation also counts what never has lines, such as PLT stubs. So there a module is named only if it has
 * none. */
static void report_missing_lines(struct document *document, const struct join *join)
{
    const GPtrArray *plans = join->planner->plans;
    bool is_translated = join->recording->has_all_modules;
    g_autoptr(GHashTable) passed_over = g_hash_table_new(g_str_hash, g_str_equal);
    struct name_list modules = {0};

    for (guint i = 0; is_translated && i < plans->len; i++) {
        const struct plan *plan = plans->pdata[i];

        if (has_line(plan))
            g_hash_table_add(passed_over, (void *)plan->module->path);
    }
    for (guint i = 0; i < plans->len; i++) {
        const struct plan *plan = plans->pdata[i];

        if (!has_line(plan))
            add_once(&modules, passed_over, plan->module->path, false);
    }
    name_list_report(
        &modules, document, "no_lines",
        is_translated
            ? "Modules without line information, which a debug package or a build with -g would give"
            : "Some code that ran has no line information; build with -g, and keep it or its debug file, in");
}

static void report_functions(struct document *document, const struct join *join)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    struct name_list inexact = {0};

    for (guint i = 0; i < join->planner->plans->len; i++) {
        const struct plan *plan = join->planner->plans->pdata[i];

        if (plan->ran_inexact_block)
            add_once(&inexact, listed, plan->function->name, true);
    }
    name_list_report(
        &inexact, document, "inexact_functions",
        join->recording->has_all_modules
            ? "Not exact, because some of their masks or lengths were not counted"
            : "Not exact, because an ifunc resolver calls them, their masks were not counted, or their "
              "inline assembly branches, repeats or cannot be decoded");
    if (grouping_has_source(&join->grouping) || join->grouping.of_instructions)
        report_missing_lines(document, join);
    if (join->cut_off)
        document_add_notice(document, "cut_off",
                            "Executions cut off in mid-flight when the counters were read: at least %" PRIu64
                            ".",
                            join->cut_off);
}

/* One kind of loss, summed over the processes that had it. */
struct loss_total {
    struct key key;
    const struct recording_loss *first;
    uint64_t count;
    unsigned processes;
};

static void report_loss(struct document *document, const struct recording *recording,
                        const struct loss_total *total)
{
    const struct recording_loss *loss = total->first;
    const char *explanation = loss_explanation(loss->name);
    g_autoptr(GString) text = g_string_new("Lost");

    if (loss->process)
        g_string_append_printf(text, " in %s (PID %u)", loss->process->name, loss->process->pid);
    if (recording->sources->len > 1)
        g_string_append_printf(text, " on %s", recording_source(recording, loss->source)->host);
    if (total->processes > 1)
        g_string_append_printf(text, " and %u more", total->processes - 1);
    g_string_append_printf(text, ": %s: %" PRIu64, explanation ? explanation : loss->name, total->count);
    if (*loss->detail)
        g_string_append_printf(text, " (%s)", loss->detail);
    if (total->count)
        document_add_notice(document, "loss", "%s.", text->str);
}

static void report_losses(struct document *document, const struct recording *recording)
{
    struct keyed_list totals = keyed_list_new(sizeof(struct loss_total), g_free);

    for (guint i = 0; i < recording->losses->len; i++) {
        const struct recording_loss *loss = recording->losses->pdata[i];
        struct loss_total *total = keyed_list_get(
            &totals, KEY((uintptr_t)loss->name, (uintptr_t)loss->detail, loss->process != NULL));

        total->first = total->first ? total->first : loss;
        total->count += loss->count;
        total->processes++;
    }
    for (guint i = 0; i < totals.items->len; i++)
        report_loss(document, recording, totals.items->pdata[i]);
    keyed_list_clear(&totals);
}

static void report_open_regions(struct document *document, const struct join *join)
{
    g_autoptr(GHashTable) listed_early = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) listed_late = g_hash_table_new(NULL, NULL);
    struct name_list early = {0}, late = {0};
    bool has_unnamed = false;

    for (guint i = 0; join->grouping.by[BY_REGION] && i < join->rows.items->len; i++) {
        const struct owner *owner = ((const struct row *)join->rows.items->pdata[i])->owner;
        void *name = (void *)owner->region_name;

        if (owner->region == REGION_NONE)
            continue;
        has_unnamed |= strcmp(name, REGION_NAMED_AT_RUN_TIME) == 0;
        if ((owner->open_at_start || (owner->entries == 0 && !owner->inherited)) &&
            g_hash_table_add(listed_early, name))
            name_list_add(&early, name, false);
        if (owner->open_at_end && g_hash_table_add(listed_late, name))
            name_list_add(&late, name, false);
    }
    if (has_unnamed)
        document_add_notice(document, "named_at_run_time",
                            REGION_NAMED_AT_RUN_TIME
                            " stands for regions that were already open when the recording began: "
                            "a marker reads its name only while it is being recorded.");
    name_list_report(&early, document, "open_at_start",
                     "Already open when the recording began, or when a child was forked, so that execution "
                     "has counts but is not in entries");
    name_list_report(&late, document, "open_at_end",
                     "Still open when the recording ended, so that execution is not in p50 and p99");
}

/* Adds the notices about the recordings that were merged into this one. */
static void report_sources(struct document *document, const struct recording *recording)
{
    struct name_list unfinished = {0}, untimed = {0}, thinned = {0};

    for (guint i = 0; recording->sources->len > 1 && i < recording->sources->len; i++) {
        const struct recording_source *source = recording->sources->pdata[i];

        if (!source->finished)
            name_list_add(&unfinished, source->path, false);
        if (source->tick_hz != recording->info.tick_hz)
            name_list_add(source->tick_hz ? &thinned : &untimed, source->path, false);
    }
    name_list_report(&unfinished, document, "unfinished_sources", "Unfinished when they were merged");
    name_list_report(&untimed, document, "sources_without_ticks",
                     "Shares of time leave out what was recorded without ticks");
    name_list_report(&thinned, document, "thinned_ticks", "Ticks were scaled down to the lowest rate in");
}

/* Adds the notices about how much of the run the recording covers. */
static void report_extent(struct document *document, const struct join *join)
{
    const struct recording *recording = join->recording;
    uint64_t sharers = 0;

    if (!recording->finished)
        document_add_notice(document, "unfinished",
                            "The recording is unfinished: its collector is still running, or was killed. "
                            "These are the counts at its last commit.");
    if (*recording->info.region_filter)
        document_add_notice(document, "region_filter",
                            "Only these regions, and those inside them, were counted: %s.",
                            recording->info.region_filter);
    for (guint i = 0; join->grouping.by[BY_THREAD] && i < recording->threads->len; i++)
        sharers += ((const struct thread *)recording->threads->pdata[i])->record.sharers;
    if (sharers)
        document_add_notice(document, "shared_threads",
                            "Ended threads whose counts are in a later thread's row: %" PRIu64 ".", sharers);
    if (join->planner->plans->len == 0 && !recording->lacks_twins)
        document_add_notice(document, "nothing_counted", "No instructions were counted.%s",
                            is_sound(join)
                                ? " If the program entered no region, record for longer, or with --all-code."
                                : "");
}

/* Adds the notice that says whether the counts are exact. */
static void report_soundness(struct document *document, struct table *facts, const struct join *join)
{
    bool sound = is_sound(join);
    bool sampled = join->recording->info.mode != MODE_EXACT;
    bool counted_exactly = sound && !sampled && !join->recording->lacks_twins;
    bool exact = counted_exactly && !join->ran_other_code;

    table_add_fact(facts, "exact", UNIT_FLAG, cell_flag(exact));
    table_add_fact(facts, "cut_off", UNIT_COUNT, cell_integer(join->cut_off));
    table_add_fact(facts, "counted_exactly", UNIT_FLAG, cell_flag(counted_exactly));
    if (exact)
        document_add_notice(document, "exact", "Counts are exact.");
    else if (counted_exactly)
        document_add_notice(document, "counted_exactly", "Within the annotated code, counts are exact.");
    else if (!sampled)
        document_add_notice(document, "not_exact", "Counts are not all exact, for the reasons below.");
    else if (!sound)
        document_add_notice(document, "not_exact",
                            "Some counts are off by more than sampling explains, for the reasons below.");
}

void report_add_notices(struct document *document, struct table *facts, const struct join *join)
{
    report_soundness(document, facts, join);
    notices_on_coverage(document, facts, join);
    notices_on_estimates(document, join);
    notices_on_time(document, facts, join);
    report_extent(document, join);
    report_sources(document, join->recording);
    report_modules(document, join);
    report_functions(document, join);
    report_losses(document, join->recording);
    report_open_regions(document, join);
}
