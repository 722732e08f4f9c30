#include "analysis/page/phases.h"

#include "analysis/simpoint/phase_report.h"
#include "analysis/simpoint/project_recording.h"

#define MAX_STRIPES 600
#define ENOUGH_INTERVALS 20
#define MAX_COUNTER_BYTES (16 << 20) /* finding the phases of this much takes some seconds */

/*
 * A stripe of the chart stands for neighbouring intervals, and shows the phase with most of their
 * instructions.
 */
static void add_stripe(struct table *stored, const struct phases *phases, uint32_t first, uint32_t end)
{
    uint64_t instructions[PHASES_LIMIT] = {0};
    uint32_t best = phases->of_interval[first];

    for (uint32_t i = first; i < end; i++) {
        uint32_t phase = phases->of_interval[i];

        instructions[phase] += run_interval_at(phases->run, i)->instructions;
        best = instructions[phase] > instructions[best] ? phase : best;
    }
    stored_table_add_row(stored, (struct cell[]){cell_integer(best),
                                                 cell_integer(run_detail_at(phases->run, first)->start_ns),
                                                 cell_integer(run_detail_at(phases->run, end - 1)->end_ns)});
}

static void add_stripes(struct document *section, const struct phases *phases)
{
    static const struct column columns[] = {
        {"phase", NULL, UNIT_ID, NULL, 0},
        {"start_ns", NULL, UNIT_NANOSECONDS, NULL, 0},
        {"end_ns", NULL, UNIT_NANOSECONDS, NULL, 0},
    };
    struct table *stored = STORED_TABLE_NEW(section, "stripes", columns);
    uint32_t count = phases->run->intervals->len, step = (count + MAX_STRIPES - 1) / MAX_STRIPES;

    for (uint32_t i = 0; i < count; i += step)
        add_stripe(stored, phases, i, MIN(i + step, count));
    if (step > 1)
        document_add_notice(section, "thinned",
                            "Each stripe stands for %u intervals, and shows the phase that has most of them.",
                            step);
}

/*
 * Turns a failure to find phases into a notice, so that the page is still made. Damage and system errors stay
 * errors.
 */
static bool mention_failure(struct document *section, GError *failure, GError **error)
{
    if (failure->code == DBMBPF_ERROR_DAMAGED || failure->code == DBMBPF_ERROR_SYSTEM) {
        g_propagate_error(error, failure);
        return false;
    }
    document_add_notice(section, PAGE_MISSING, "No phases were found: %s.", failure->message);
    g_error_free(failure);
    return true;
}

bool page_fill_phases(struct report_page *page, struct document *section, GError **error)
{
    struct prediction prediction = {0};
    GError *failure = NULL;

    if (!page_needs_intervals(page, section))
        return true;
    if (page->recording->counter_bytes > MAX_COUNTER_BYTES) {
        document_add_notice(
            section, PAGE_MISSING,
            "This page leaves out the phases of so large a recording; dbmbpf simpoint finds them.");
        return true;
    }

    g_autoptr(ProjectedRun) run = project_recording(page->recording, NULL, PHASES_DEFAULT_SEED, &failure);
    if (!run)
        return mention_failure(section, failure, error);
    if (run->intervals->len < ENOUGH_INTERVALS)
        document_add_notice(
            section, run->intervals->len == 1 ? PAGE_MISSING : "few_intervals",
            "This run has too few intervals to show its phases well: %u. Record for longer, or "
            "with a shorter --interval%s.",
            run->intervals->len, run->lacks_clock ? " and a build with --dbmbpf=bbv" : "");
    if (run->intervals->len == 1)
        return true;

    g_autoptr(Phases) phases = phases_find(run, PHASES_DEFAULT_MAX, 0);
    if (!predict(phases, &prediction, error))
        return false;

    g_autoptr(Document) report = phase_report(phases, &prediction, false);
    document_add_notice(section, "summary", "%s.", report->title);
    page_copy_notices(section, report, NULL);
    for (guint i = 0; i < report->tables->len; i++) {
        const struct table *table = report->tables->pdata[i];

        stored_table_copy(section, table->name, table, PAGE_MAX_ROWS);
    }
    add_stripes(section, phases);
    return true;
}
