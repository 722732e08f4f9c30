#include "analysis/live/live_summary.h"

#include "analysis/join/join.h"
#include "base/cursor.h"
#include "base/units.h"

#include <time.h>

static const struct grouping by_region_and_process = {
    .by = {[BY_REGION] = true, [BY_PROCESS] = true}, .order = {BY_REGION, BY_PROCESS}, .count = 2};

static void append_row(GByteArray *output, const struct recording *recording, const struct row *row)
{
    enum basis basis = row_basis(recording, row);
    const uint64_t figures[FIGURE_COUNT] = {
        [FIGURE_ENTRIES] = row->owner->entries,
        [FIGURE_TIME_NS] = row->owner->time_ns,
        [FIGURE_INSTRUCTIONS] = row->total[METRIC_INSTRUCTIONS],
        [FIGURE_LOADS] = row->total[METRIC_LOADS],
        [FIGURE_STORES] = row->total[METRIC_STORES],
        [FIGURE_READ_BYTES] = row_bytes_with_copies(row, METRIC_READ_BYTES),
        [FIGURE_WRITTEN_BYTES] = row_bytes_with_copies(row, METRIC_WRITTEN_BYTES),
        [FIGURE_SELF_INSTRUCTIONS] = row->self[METRIC_INSTRUCTIONS],
        [FIGURE_SELF_BYTES] = row->self[METRIC_BYTES],
    };

    bytes_append_uleb(output, row->owner->process->id);
    bytes_append_string(output, row->owner->process->name);
    bytes_append_string(output, row->owner->region_name);
    bytes_append_uleb(output, basis != BASIS_COUNTED);
    bytes_append_uleb(output, basis_has_counts(basis));
    for (int i = 0; i < FIGURE_COUNT; i++)
        bytes_append_uleb(output, figures[i]);
}

static struct summary_row parse_row(struct cursor *cursor)
{
    struct summary_row row;

    row.process = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
    row.program = cursor_string(cursor);
    row.region = cursor_string(cursor);
    row.is_estimated = cursor_uleb(cursor);
    row.has_counts = cursor_uleb(cursor);
    for (int i = 0; i < FIGURE_COUNT; i++)
        row.figures[i] = cursor_uleb(cursor);
    return row;
}

/* live_summary_parse() reads the same fields in the same order. */
static void append_summary(GByteArray *output, const struct recording *recording, const GPtrArray *rows,
                           uint64_t cost_ns)
{
    unsigned running = 0;

    for (guint i = 0; i < recording->processes->len; i++)
        running += ((const struct recording_process *)recording->processes->pdata[i])->still_running;
    bytes_append_uleb(output, (uint64_t)recording->info.started_us);
    bytes_append_uleb(output, recording->info.duration_ns);
    bytes_append_uleb(output, recording->finished);
    bytes_append_uleb(output, recording->info.mode);
    bytes_append_string(output, recording->info.ending);
    bytes_append_uleb(output, running);
    bytes_append_uleb(output, cost_ns);
    bytes_append_uleb(output, rows->len);
    for (guint i = 0; i < rows->len; i++)
        append_row(output, recording, rows->pdata[i]);
    bytes_append_uleb(output, recording->losses->len);
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct recording_loss *loss = recording->losses->pdata[i];

        bytes_append_string(output, loss->name);
        bytes_append_uleb(output, loss->count);
    }
}

struct live_summary *live_summary_parse(GBytes *bytes, GError **error)
{
    g_autoptr(LiveSummary) summary = g_new(struct live_summary, 1);
    struct cursor cursor = cursor_over_bytes(bytes);

    summary->bytes = g_bytes_ref(bytes);
    summary->rows = g_array_new(FALSE, FALSE, sizeof(struct summary_row));
    summary->losses = g_array_new(FALSE, FALSE, sizeof(struct summary_loss));
    summary->started_us = (int64_t)cursor_uleb(&cursor);
    summary->duration_ns = cursor_uleb(&cursor);
    summary->finished = cursor_uleb(&cursor);
    summary->mode = (enum recording_mode)cursor_uleb_max(&cursor, MODE_COUNT - 1);
    summary->ending = cursor_string(&cursor);
    summary->running_processes = (unsigned)cursor_uleb_max(&cursor, UINT32_MAX);
    summary->cost_ns = cursor_uleb(&cursor);
    for (uint32_t left = cursor_count(&cursor); left && !cursor.fault; left--) {
        struct summary_row row = parse_row(&cursor);

        g_array_append_val(summary->rows, row);
    }
    for (uint32_t left = cursor_count(&cursor); left && !cursor.fault; left--) {
        struct summary_loss loss = {.name = cursor_string(&cursor)};

        loss.count = cursor_uleb(&cursor);
        g_array_append_val(summary->losses, loss);
    }
    return cursor_check(&cursor, "what was read of it", error) ? g_steal_pointer(&summary) : NULL;
}

void live_summary_free(struct live_summary *summary)
{
    g_array_unref(summary->rows);
    g_array_unref(summary->losses);
    g_bytes_unref(summary->bytes);
    g_free(summary);
}

static void clear_cache(struct summary_cache *cache)
{
    g_clear_pointer(&cache->join, join_free);
    g_clear_pointer(&cache->recording, recording_free);
}

/*
 * Brings the cached join up to date. Returns false if there is none, or if that fails, as it does once the
 * path leads to another file.
 */
static bool refresh(struct summary_cache *cache, const struct recording_descriptors *descriptors)
{
    if (!cache->join)
        return false;
    cache->recording->descriptors = descriptors;
    return recording_refresh(cache->recording, NULL) && join_refresh(cache->join, NULL);
}

bool live_summary_make(struct summary_cache *cache, const struct recording_descriptors *descriptors,
                       GByteArray *output, GError **error)
{
    struct summary_cache temporary = {0};
    struct summary_cache *used = cache ? cache : &temporary;
    bool knows_modules = used->join && used->recording->modules->len;
    clock_t before = clock();

    if (!refresh(used, descriptors)) {
        knows_modules = false;
        clear_cache(used);
        used->recording = recording_read_descriptors("", descriptors, error);
        used->join = used->recording ? join_new(used->recording, &by_region_and_process, error) : NULL;
    }
    bool is_made = used->join != NULL;

    if (is_made)
        append_summary(output, used->recording, used->join->rows.items,
                       knows_modules ? (uint64_t)(clock() - before) * (NS_PER_SECOND / CLOCKS_PER_SEC) : 0);
    clear_cache(&temporary);
    return is_made;
}
