#include "analysis/report/time_notices.h"

#include "analysis/names/brief_path.h"
#include "analysis/names/demangle.h"

#include <string.h>

#define MAX_FUNCTIONS_NAMED 4

/* The ticks in one foreign function: see analysis/counts/tick_use.h. */
struct foreign_total {
    struct key key;
    const struct ticks *ticks; /* any of them, for its names */
    double count;
};

static bool is_covered_time(const struct ticks *ticks)
{
    return !ticks->event && ticks_are_covered(ticks);
}

void sum_ticks_by_use(const struct recording *recording, double *sums)
{
    memset(sums, 0, TICK_USE_COUNT * sizeof *sums);
    for (guint i = 0; i < recording->ticks->len; i++) {
        const struct ticks *ticks = recording->ticks->pdata[i];

        if (is_covered_time(ticks))
            sums[ticks_use(recording, ticks)] += (double)ticks->record.count;
    }
}

static void report_shares(struct document *document, struct table *facts, const struct join *join)
{
    const struct recording *recording = join->recording;
    const char *lead = "CPU time in code that was not counted";
    double sums[TICK_USE_COUNT];

    sum_ticks_by_use(recording, sums);

    double program = sums[TICKS_UNCOUNTABLE] + sums[TICKS_MISSED];
    double uncounted = sums[TICKS_LIBRARY] + sums[TICKS_KERNEL] + program;
    table_add_fact(facts, "ticks", UNIT_COUNT, cell_integer(round_count(join->ticks)));
    table_add_fact(facts, "uncounted_share", UNIT_SHARE,
                   recording->info.has_traces ? cell_empty() : cell_ratio(uncounted, join->ticks));
    if (recording->info.has_traces) {
        document_add_notice(
            document, "uncounted_time",
            "%s: unknown, as tracing slows the rest. For that, and for true times, record without --trace.",
            lead);
        return;
    }
    if (join->ticks == 0 && recording->has_all_modules)
        return;
    if (join->ticks == 0) {
        const char *why =
            recording->info.tick_hz ? "none fell while anything was counted" : recording->info.why_no_ticks;

        document_add_notice(document, "uncounted_time", "%s: unknown, for lack of ticks%s%s.", lead,
                            *why ? ": " : "", why);
        return;
    }

    double percent = 100 / join->ticks;
    document_add_notice(
        document, "uncounted_time",
        "%s: %.1f%% (other libraries %.1f%%, kernel %.1f%%, dormant or uncountable code %.1f%%). "
        "dbmbpf's runtime took %.1f%%. This is from %.0f tick%s%s%s.",
        lead, uncounted * percent, sums[TICKS_LIBRARY] * percent, sums[TICKS_KERNEL] * percent,
        program * percent, sums[TICKS_OWN] * percent, join->ticks, join->ticks == 1 ? "" : "s",
        any_process_is_whole(recording) ? "" : " inside regions",
        join->ticks < ENOUGH_TICKS ? ", too few to trust" : "");
}

static int compare_totals(const void *left, const void *right)
{
    double a = (*(struct foreign_total *const *)left)->count,
           b = (*(struct foreign_total *const *)right)->count;

    return (a < b) - (a > b);
}

static void append_foreign(GString *text, const struct foreign_total *total, const struct join *join)
{
    const char *file = brief_path(join->recording, foreign_file(total->ticks));

    g_string_append(text, text->len ? ", " : "");
    demangle_append(text, foreign_function(join->recording, total->ticks));
    g_string_append_printf(text, " in %s %.1f%%", file, 100 * total->count / join->ticks);
}

static void report_largest(struct document *document, const struct join *join)
{
    struct keyed_list totals = keyed_list_new(sizeof(struct foreign_total), g_free);
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < join->recording->ticks->len; i++) {
        const struct ticks *ticks = join->recording->ticks->pdata[i];

        if (!is_covered_time(ticks) || ticks->record.place != TICK_OTHER || !ticks->record.count)
            continue;

        struct foreign_total *total = keyed_list_get(&totals, foreign_key(ticks));
        total->ticks = ticks;
        total->count += (double)ticks->record.count;
    }
    g_ptr_array_sort(totals.items, compare_totals);
    for (guint i = 0; i < MIN(totals.items->len, MAX_FUNCTIONS_NAMED); i++)
        append_foreign(text, totals.items->pdata[i], join);
    if (text->len)
        document_add_notice(
            document, "largest_uncounted",
            "Functions not counted that took the most time: %s. --by function --sort ticks shows all.",
            text->str);
    keyed_list_clear(&totals);
}

void notices_on_time(struct document *document, struct table *facts, const struct join *join)
{
    report_shares(document, facts, join);
    report_largest(document, join);
}
