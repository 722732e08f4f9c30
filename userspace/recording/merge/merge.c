#include "recording/merge/merge.h"

#include "recording/merge/copy.h"
#include "recording/merge/modules.h"

struct merge *merge_new(void)
{
    struct merge *merge = g_new0(struct merge, 1);

    merge_plan_init(&merge->plan);
    merge->modules = merged_modules_new();
    return merge;
}

void merge_free(struct merge *merge)
{
    if (!merge)
        return;
    recording_writer_free(merge->writer);
    g_hash_table_unref(merge->modules);
    merge_plan_clear(&merge->plan);
    g_free(merge);
}

bool merge_add(struct merge *merge, const char *path, GError **error)
{
    return merge_plan_add(&merge->plan, path, error);
}

bool merge_start(struct merge *merge, const char *output, GError **error)
{
    if (!merge_plan_settle(&merge->plan, error))
        return false;
    merge->writer = recording_writer_open(output, &merge->plan.info, error);
    for (uint32_t i = 0; merge->writer && i < merge->plan.event_count; i++)
        recording_put_event(merge->writer, &merge->plan.events[i]);
    return merge->writer != NULL;
}

bool merge_copy(struct merge *merge, guint index, GError **error)
{
    const struct recording *planned = merge->plan.inputs->pdata[index];

    if (merge_plan_uses(&merge->plan, planned) && !merge_copy_input(merge, planned, error)) {
        g_prefix_error(error, "%s: ", planned->path);
        return false;
    }
    return recording_commit(merge->writer, error);
}

bool merge_finish(struct merge *merge, GError **error)
{
    recording_put_info(merge->writer, &merge->plan.info);

    bool finished = recording_finish(merge->writer, error);
    g_clear_pointer(&merge->writer, recording_writer_free);
    return finished;
}

guint merge_source_count(const struct merge *merge)
{
    return merge->last_id[TABLE_SOURCES];
}

const GPtrArray *merge_remarks(const struct merge *merge)
{
    return merge->plan.remarks;
}
