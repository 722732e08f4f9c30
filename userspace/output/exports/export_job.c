#include "output/exports/export_job.h"

#include "analysis/report/report.h"

void export_add_notices(struct export_job *job, const struct join *join)
{
    g_autoptr(Document) report = report_start(join);

    g_free(job->remarks->title);
    job->remarks->title = g_steal_pointer(&report->title);
    for (guint i = 0; i < report->notices->len; i++) {
        const struct notice *notice = &g_array_index(report->notices, struct notice, i);

        document_add_notice(job->remarks, notice->kind, "%s", notice->text);
    }
}
