#include "analysis/report/coverage_notices.h"

#include "analysis/report/time_notices.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/losses.h"

#include <inttypes.h>

/* ---- A recording of annotated modules ---- */

/* The kernel's share is left out, since no recording counts that. */
static void append_time(GString *text, const struct join *join)
{
    double ticks[TICK_USE_COUNT];

    sum_ticks_by_use(join->recording, ticks);
    g_string_append_printf(text, " It took %.1f%% of the CPU time%s",
                           100 * (ticks[TICKS_LIBRARY] + ticks[TICKS_UNCOUNTABLE]) / join->ticks,
                           any_process_is_whole(join->recording) ? "" : " in regions");
    if (join->ticks < ENOUGH_TICKS)
        g_string_append_printf(text, ", by only %.0f tick%s", join->ticks, join->ticks == 1 ? "" : "s");
    g_string_append_c(text, '.');
}

/* A call through the PLT may end in another annotated module. */
static void append_calls(GString *text, const struct join *join)
{
    g_autofree char *direct = text_count((double)join->uncounted_calls);
    g_autofree char *indirect = text_count((double)join->pointer_calls);

    g_string_append_printf(text, " Calls into it: %s%s%s",
                           join->recording->modules->len > 1 && join->uncounted_calls ? "up to " : "",
                           join->recording->info.mode == MODE_EXACT ? "" : "about ", direct);
    if (join->pointer_calls)
        g_string_append_printf(text, ", and perhaps some of the %s through pointers", indirect);
    g_string_append_c(text, '.');
}

static void report_annotated(struct document *document, const struct join *join)
{
    const struct recording *recording = join->recording;
    g_autoptr(GString) text = g_string_new("Only annotated modules were counted");
    bool has_time = join->ticks > 0 && !recording->info.has_traces;

    if (!join->ran_other_code && !recording->lacks_twins) {
        document_open_with(document, "annotated_only", "%s; their regions called no other code.", text->str);
        return;
    }
    g_string_append(text, ": other code, such as the C library's, is missing.");
    if (has_time)
        append_time(text, join);
    if ((!has_time || join->ticks < ENOUGH_TICKS) && !recording->lacks_twins)
        append_calls(text, join);
    document_open_with(document, "annotated_only",
                       "%s To count everything, use 'dbmbpf record --modules all -- COMMAND'.", text->str);
}

/* ---- A recording of all modules ---- */

/* The losses of one name. The notice gives the reason for the largest, and those under the table give all. */
struct loss_sum {
    const struct recording_loss *largest;
    uint64_t count;
    unsigned rows;
};

static struct loss_sum sum_losses(const struct recording *recording, const char *name)
{
    struct loss_sum sum = {0};

    for (guint i = 0; i < recording->losses->len; i++) {
        const struct recording_loss *loss = recording->losses->pdata[i];

        if (!loss->count || !g_str_equal(loss->name, name))
            continue;
        sum.largest = sum.largest && sum.largest->count >= loss->count ? sum.largest : loss;
        sum.count += loss->count;
        sum.rows++;
    }
    return sum;
}

static void append_escapes(GString *text, const struct recording *recording, const struct loss_sum *escapes)
{
    const struct recording_process *process = escapes->largest->process;
    double escaped_ns = (double)escapes->count * NS_PER_MS, all_ns = 0;

    for (guint i = 0; i < recording->processes->len; i++)
        all_ns += (double)((const struct recording_process *)recording->processes->pdata[i])->counted_ns;
    g_string_append_printf(text, " %.3g%% of the processes' wall time is missing: %s",
                           100 * escaped_ns / MAX(all_ns, escaped_ns), process ? process->name : "a process");
    if (escapes->rows > 1)
        g_string_append_printf(text, " and %u more", escapes->rows - 1);
    g_string_append_printf(text, " ran on uncounted (%s).", escapes->largest->detail);
}

/* Nothing is known of such a program, not even its time. */
static void append_refusals(GString *text, const struct recording *recording, const struct loss_sum *refusals)
{
    g_string_append_printf(text, " %" PRIu64 " of %" PRIu64 " processes %s missing, with all that %s (%s%s).",
                           refusals->count, refusals->count + recording->processes->len,
                           refusals->count == 1 ? "is" : "are",
                           refusals->count == 1 ? "it started" : "they started", refusals->largest->detail,
                           refusals->rows > 1 ? ", and others" : "");
}

static void report_uncounted_processes(struct document *document, const struct recording *recording)
{
    struct loss_sum escapes = sum_losses(recording, LOSS_ESCAPED);
    struct loss_sum refusals = sum_losses(recording, LOSS_REFUSED);
    g_autoptr(GString) text = g_string_new(NULL);

    if (escapes.largest)
        append_escapes(text, recording, &escapes);
    if (refusals.largest)
        append_refusals(text, recording, &refusals);
    if (text->len)
        document_open_with(document, "uncounted_processes",
                           "Not all code was counted.%s For a dbmbpf-cc build, try --modules annotated.",
                           text->str);
}

void notices_on_coverage(struct document *document, struct table *facts, const struct join *join)
{
    const struct recording *recording = join->recording;
    bool is_annotated = recording_is_annotated_only(recording);

    table_add_fact(facts, "modules", UNIT_TEXT,
                   cell_text(is_annotated                 ? "annotated"
                             : recording->has_all_modules ? "all"
                                                          : ""));
    table_add_fact(facts, "uncounted_calls", UNIT_COUNT,
                   is_annotated ? cell_integer(join->uncounted_calls) : cell_empty());
    table_add_fact(facts, "pointer_calls", UNIT_COUNT,
                   is_annotated ? cell_integer(join->pointer_calls) : cell_empty());
    if (is_annotated)
        report_annotated(document, join);
    else if (recording->has_all_modules)
        report_uncounted_processes(document, recording);
}
