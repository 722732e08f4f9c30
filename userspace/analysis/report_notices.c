/* All that a report must say besides its rows: what is not exact, what was not counted, and what was lost. */
#include "analysis/demangle.h"
#include "analysis/report.h"
#include "recording/losses.h"

#include <inttypes.h>

#define MAX_NAMES_LISTED 8
/* With fewer, a share can be wrong by more than ten points. */
#define ENOUGH_TICKS 100

struct name_list {
    GString *text;
    size_t count;
};

static void list_add(struct name_list *list, const char *name, bool is_symbol)
{
    if (list->count++ >= MAX_NAMES_LISTED)
        return;
    list->text = list->text ? g_string_append(list->text, ", ") : g_string_new(NULL);
    if (is_symbol)
        demangle_append(list->text, name);
    else
        g_string_append(list->text, name);
}

/* Says nothing of an empty list. Frees the list. */
static void list_report(struct name_list *list, struct document *document, const char *kind, const char *lead)
{
    if (!list->text)
        return;
    if (list->count > MAX_NAMES_LISTED)
        g_string_append_printf(list->text, " and %zu more", list->count - MAX_NAMES_LISTED);
    document_add_notice(document, kind, "%s: %s.", lead, list->text->str);
    g_string_free(list->text, TRUE);
}

static bool is_exact(const struct join *join)
{
    if (join->cut_off || join->scopes->all_spoiled || g_hash_table_size(join->scopes->spoiled_processes))
        return false;
    for (guint i = 0; i < join->planner->plans->len; i++) {
        const struct plan *plan = join->planner->plans->pdata[i];

        if (plan->ran_inexact_block)
            return false;
    }
    return true;
}

struct tick_sums {
    double all;
    double libraries;
    double kernel;
    double program; /* annotated modules, outside their twins */
    double own;
};

static struct tick_sums sum_ticks(const struct recording *recording)
{
    struct tick_sums sums = {0};

    for (guint i = 0; i < recording->ticks->len; i++) {
        const struct ticks *ticks = recording->ticks->pdata[i];
        enum tick_place place = ticks->record.place;
        double count = ticks_are_in_scope(ticks) ? (double)ticks->record.count : 0;

        sums.all += count;
        if (place == TICK_KERNEL)
            sums.kernel += count;
        else if (place == TICK_OWN)
            sums.own += count;
        else if (place == TICK_OTHER && !ticks->module)
            sums.libraries += count;
        else if (place != TICK_TWIN)
            sums.program += count;
    }
    return sums;
}

static void report_uncounted_time(struct document *document, struct table *facts,
                                  const struct recording *recording)
{
    struct tick_sums sums = sum_ticks(recording);
    double uncounted = sums.libraries + sums.kernel + sums.program;
    const char *lead = "CPU time in code that was not counted";

    table_add_fact(facts, "ticks", UNIT_COUNT, cell_integer((uint64_t)MIN(sums.all, (double)INT64_MAX)));
    table_add_fact(facts, "uncounted_share", UNIT_COUNT, cell_ratio(uncounted, sums.all));
    if (sums.all == 0) {
        const char *why =
            recording->info.tick_hz ? "none fell while anything was counted" : recording->info.why_no_ticks;

        document_add_notice(document, "uncounted_time", "%s: unknown, for lack of ticks%s%s.", lead,
                            *why ? ": " : "", why);
        return;
    }

    double percent = 100 / sums.all;
    document_add_notice(
        document, "uncounted_time",
        "%s: %.1f%% (other libraries %.1f%%, kernel %.1f%%, dormant or uncountable code %.1f%%). "
        "dbmbpf's runtime took %.1f%%. This is from %.0f tick%s%s.",
        lead, uncounted * percent, sums.libraries * percent, sums.kernel * percent, sums.program * percent,
        sums.own * percent, sums.all, sums.all == 1 ? "" : "s",
        sums.all < ENOUGH_TICKS ? ", too few to trust" : "");
}

static void report_modules(struct document *document, const struct join *join)
{
    struct name_list missing = {0}, refused = {0};

    for (guint i = 0; i < join->recording->modules->len; i++) {
        const struct module *module = join->recording->modules->pdata[i];

        if (!module->notes)
            list_add(&missing, module->path, false);
        for (uint32_t j = 0; module->notes && j < module->notes->function_count; j++) {
            if (module->notes->functions[j].refusal != NOTE_COUNTED)
                list_add(&refused, module->notes->functions[j].name, true);
        }
    }
    list_report(&missing, document, "missing_module",
                "Modules left out, because the collector did not get to store their notes");
    list_report(&refused, document, "uncountable_functions",
                "Functions that cannot be counted (dbmbpf inspect says why)");
}

static void report_functions(struct document *document, const struct join *join)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct name_list inexact = {0}, without_lines = {0};

    for (guint i = 0; i < join->planner->plans->len; i++) {
        const struct plan *plan = join->planner->plans->pdata[i];

        if (plan->ran_inexact_block)
            list_add(&inexact, plan->function->name, true);
        if (join->grouping.by[BY_LINE] && !lines_find(plan->module->lines, plan->function->code.start).file &&
            g_hash_table_add(seen, (void *)plan->module))
            list_add(&without_lines, plan->module->path, false);
    }
    list_report(&inexact, document, "inexact_functions",
                "Not exact, because their inline assembly branches, repeats or cannot be decoded");
    list_report(&without_lines, document, "no_lines",
                "Code that ran has no line information; build with -g, and do not strip");
    if (join->cut_off)
        document_add_notice(document, "cut_off",
                            "Executions cut off in mid-flight when the counters were read: at least %" PRIu64
                            ".",
                            join->cut_off);
}

static void report_losses(struct document *document, const struct recording *recording)
{
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        const char *explanation = loss_explanation(loss->name);
        g_autoptr(GString) text = g_string_new("Lost");

        if (loss->process)
            g_string_append_printf(text, " in %s (PID %u)", loss->process->name, loss->process->pid);
        g_string_append_printf(text, ": %s: %" PRIu64, explanation ? explanation : loss->name, loss->count);
        if (*loss->detail)
            g_string_append_printf(text, " (%s)", loss->detail);
        if (loss->count)
            document_add_notice(document, "loss", "%s.", text->str);
    }
}

static void report_open_regions(struct document *document, const struct join *join)
{
    g_autoptr(GHashTable) listed_early = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) listed_late = g_hash_table_new(NULL, NULL);
    struct name_list early = {0}, late = {0};

    for (guint i = 0; join->grouping.by[BY_REGION] && i < join->rows.items->len; i++) {
        const struct scope *scope = ((const struct row *)join->rows.items->pdata[i])->scope;
        void *name = (void *)scope->region_name;

        if (scope->region == REGION_NONE)
            continue;
        if ((scope->open_at_start || scope->entries == 0) && g_hash_table_add(listed_early, name))
            list_add(&early, name, false);
        if (scope->open_at_end && g_hash_table_add(listed_late, name))
            list_add(&late, name, false);
    }
    list_report(&early, document, "open_at_start",
                "Already open when the recording began, so that execution has counts but is not in entries");
    list_report(&late, document, "open_at_end",
                "Still open when the recording ended, so that execution is not in p50 and p99");
}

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
    if (join->planner->plans->len == 0)
        document_add_notice(document, "nothing_counted", "No instructions were counted.%s",
                            is_exact(join)
                                ? " If the program entered no region, record for longer, or with --all-code."
                                : "");
}

void report_add_notices(struct document *document, struct table *facts, const struct join *join)
{
    bool exact = is_exact(join);

    table_add_fact(facts, "exact", UNIT_FLAG, cell_flag(exact));
    table_add_fact(facts, "cut_off", UNIT_COUNT, cell_integer(join->cut_off));
    document_add_notice(document, exact ? "exact" : "not_exact", "%s",
                        exact ? "Counts are exact." : "Counts are not all exact, for the reasons below.");
    report_uncounted_time(document, facts, join->recording);
    report_extent(document, join);
    report_modules(document, join);
    report_functions(document, join);
    report_losses(document, join->recording);
    report_open_regions(document, join);
}
