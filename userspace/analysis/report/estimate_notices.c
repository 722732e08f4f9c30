#include "analysis/report/estimate_notices.h"

#include "analysis/report/name_list.h"

static void report_mode(struct document *document, const struct recording *recording)
{
    const struct recording_info *info = &recording->info;
    const char *legend = "Entries and times are exact; ± is the half-width of a 95% interval.";

    if (info->mode == MODE_EVERY)
        document_add_notice(
            document, "estimated",
            "Counts are estimated from a random one execution in %u, and each region's first. %s",
            info->every, legend);
    else if (info->mode == MODE_SAMPLED && recording->lacks_twins)
        document_add_notice(document, "estimated",
                            "Sampled, with a budget of %.2g%% and an overhead of about %.2g%%. %s",
                            100 * info->budget, 100 * info->overhead,
                            recording->retired ? legend : "Entries and times are exact.");
    else if (info->mode == MODE_SAMPLED)
        document_add_notice(
            document, "estimated",
            "Counts are estimated from bursts that covered %.3g%% of the time, with a budget of "
            "%.3g%% and an overhead of about %.2g%%. %s",
            100 * info->burst_share, 100 * info->budget, 100 * info->overhead, legend);
}

static void report_twinless(struct document *document, const struct recording *recording)
{
    struct name_list modules = {0};

    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];

        if (module->has_twinless_blocks)
            name_list_add(&modules, module->path, false);
    }
    if (recording->retired)
        name_list_report(&modules, document, "from_retired",
                         "Code built with --dbmbpf=notes is estimated from samples of retired instructions, "
                         "without calls or the lengths of copies, in");
    else
        name_list_report(&modules, document, "time_only",
                         "Counts are not to be had, only shares of time, with neither a twin nor samples of "
                         "retired instructions (a PMU). Use --dbmbpf=count in place of --dbmbpf=notes for");
}

/* Counts the rows that have no estimate, and those whose estimate has no known error. */
static void report_gaps(struct document *document, const struct join *join)
{
    unsigned unreached = 0, unknown = 0;

    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];
        enum basis basis = row_basis(join->recording, row);

        if (!join_shows_row(join, row))
            continue;
        unreached += basis == BASIS_NOT_REACHED;
        unknown += basis == BASIS_ESTIMATED && row_error(join->recording, row, SPREAD_INSTRUCTIONS) < 0;
    }
    if (unreached)
        document_add_notice(document, "not_reached",
                            "Rows that no sample reached, and that have no counts: %u. Record for longer.",
                            unreached);
    if (unknown)
        document_add_notice(
            document, "unknown_error",
            "Rows whose error is unknown, since they had too few samples of their own and were "
            "scaled from a single one, from first executions or from other threads: %u.",
            unknown);
}

void notices_on_estimates(struct document *document, const struct join *join)
{
    report_mode(document, join->recording);
    report_twinless(document, join->recording);
    if (join->recording->info.mode != MODE_EXACT)
        report_gaps(document, join);
}
