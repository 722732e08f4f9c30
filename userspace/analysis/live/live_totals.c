#include "analysis/live/live_totals.h"

#include "base/text.h"
#include "base/units.h"
#include "recording/losses.h"
#include "recording/series.h"

#include <string.h>

#define UNKNOWN_LOSS "unknown"

static void free_region(void *data)
{
    struct live_region *region = data;

    g_free(region->program);
    g_free(region->name);
    g_free(region);
}

static void free_loss(void *data)
{
    g_free(((struct live_loss *)data)->kind);
    g_free(data);
}

static struct running_total *total_of_loss(struct live_totals *live, const char *kind)
{
    struct live_loss *loss = NULL;

    for (guint i = 0; i < live->losses->len; i++) {
        loss = live->losses->pdata[i];
        if (g_str_equal(loss->kind, kind))
            return &loss->total;
    }
    loss = g_new0(struct live_loss, 1);
    loss->kind = g_strdup(kind);
    g_ptr_array_add(live->losses, loss);
    return &loss->total;
}

struct live_totals *live_totals_new(const char *path, int64_t since_us, summary_getter *get_summary,
                                    void *data)
{
    struct live_totals *live = g_new(struct live_totals, 1);

    *live = (struct live_totals){
        .regions = g_ptr_array_new_with_free_func(free_region),
        .losses = g_ptr_array_new_with_free_func(free_loss),
        .path = g_strdup(path),
        .since_us = since_us,
        .get_summary = get_summary,
        .getter_data = data,
        .region_of_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .program_of_process = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    total_of_loss(live, LIVE_LOST_FILES);
    return live;
}

void live_totals_free(struct live_totals *live)
{
    g_clear_pointer(&live->summary, live_summary_free);
    g_ptr_array_unref(live->regions);
    g_ptr_array_unref(live->losses);
    g_hash_table_unref(live->region_of_names);
    g_hash_table_unref(live->program_of_process);
    g_free(live->path);
    g_free(live);
}

/* ---- Totals ---- */

static void for_each_total(struct live_totals *live, void (*change)(struct running_total *total))
{
    for (guint i = 0; i < live->regions->len; i++) {
        for (int j = 0; j < FIGURE_COUNT; j++)
            change(&((struct live_region *)live->regions->pdata[i])->totals[j]);
    }
    for (guint i = 0; i < live->losses->len; i++)
        change(&((struct live_loss *)live->losses->pdata[i])->total);
    change(&live->recorded_ns);
}

static void clear_current(struct running_total *total)
{
    total->current = 0;
}

static void close_current(struct running_total *total)
{
    total->earlier += total->current;
    total->current = 0;
}

static void raise_value(struct running_total *total)
{
    total->value = MAX(total->value, total->earlier + total->current);
}

/* Bytes are the sum of the two totals as shown, so that the three agree even while one stands still. */
static void add_up_bytes(struct live_region *region)
{
    struct running_total *totals = region->totals;

    totals[FIGURE_BYTES].value = totals[FIGURE_READ_BYTES].value + totals[FIGURE_WRITTEN_BYTES].value;
}

/* Returns a copy of the name that is printable and not too long. */
static char *label_for(const char *name)
{
    g_autofree char *printable = text_printable(name);

    return g_utf8_substring(printable, 0, MIN(g_utf8_strlen(printable, -1), LIVE_MAX_NAME));
}

/* Finds or makes a region. Returns NULL if it is new and there are already `room` regions. */
static struct live_region *find_region(struct live_totals *live, const char *program, const char *region_name,
                                       guint room)
{
    g_autofree char *names = g_strconcat(program, "\n", region_name, NULL);
    struct live_region *region = g_hash_table_lookup(live->region_of_names, names);

    if (region || live->regions->len >= room)
        return region;
    region = g_new0(struct live_region, 1);
    region->program = g_strdup(program);
    region->name = g_strdup(region_name);
    g_ptr_array_add(live->regions, region);
    g_hash_table_insert(live->region_of_names, g_steal_pointer(&names), region);
    return region;
}

static struct live_region *region_of_row(struct live_totals *live, const struct summary_row *row)
{
    void *process = GUINT_TO_POINTER(row->process);
    g_autofree char *region_name = label_for(row->region);

    if (!g_hash_table_contains(live->program_of_process, process))
        g_hash_table_insert(live->program_of_process, process, label_for(row->program));
    const char *program = g_hash_table_lookup(live->program_of_process, process);
    struct live_region *region = find_region(live, program, region_name, LIVE_MAX_REGIONS);

    return region ? region : find_region(live, LIVE_OVERFLOW, LIVE_OVERFLOW, G_MAXUINT);
}

static void add_row(struct live_totals *live, const struct summary_row *row)
{
    struct live_region *region = region_of_row(live, row);

    for (int i = 0; i < FIGURE_COUNT; i++)
        region->totals[i].current += row->figures[i];
    region->is_estimated |= row->is_estimated;
    region->lacks_counts &= !row->has_counts;
}

/*
 * These two losses say only that a file is one of a series. The totals span all files, so they lack nothing.
 */
static void add_loss(struct live_totals *live, const struct summary_loss *loss)
{
    if (!g_str_equal(loss->name, LOSS_CUT) && !g_str_equal(loss->name, LOSS_EARLIER))
        total_of_loss(live, loss_explanation(loss->name) ? loss->name : UNKNOWN_LOSS)->current += loss->count;
}

static void begin_file(struct live_totals *live, int64_t started_us)
{
    /*
     * A gap between two files means that counts were missed. Both times are rounded down to a microsecond, so
     * they may differ by 1.
     */
    if (live->started_us && started_us > live->ended_us + 1)
        total_of_loss(live, LIVE_LOST_FILES)->earlier++;
    for_each_total(live, close_current);
    g_hash_table_remove_all(live->program_of_process);
    live->started_us = started_us;
}

/* Updates the totals from a summary, and takes ownership of it. */
static void take_summary(struct live_totals *live, struct live_summary *summary)
{
    const GArray *rows = summary->rows;

    if (summary->started_us < live->since_us) {
        live_summary_free(summary);
        return;
    }
    g_clear_pointer(&live->summary, live_summary_free);
    live->summary = summary;
    if (summary->started_us != live->started_us)
        begin_file(live, summary->started_us);
    live->ended_us =
        summary->finished ? (int64_t)((uint64_t)summary->started_us + summary->duration_ns / NS_PER_US) : 0;
    for_each_total(live, clear_current);
    live->recorded_ns.current = summary->duration_ns;
    for (guint i = 0; i < rows->len; i++)
        region_of_row(live, &g_array_index(rows, struct summary_row, i))->lacks_counts = true;
    for (guint i = 0; i < rows->len; i++)
        add_row(live, &g_array_index(rows, struct summary_row, i));
    for (guint i = 0; i < summary->losses->len; i++)
        add_loss(live, &g_array_index(summary->losses, struct summary_loss, i));
    for_each_total(live, raise_value);
    for (guint i = 0; i < live->regions->len; i++)
        add_up_bytes(live->regions->pdata[i]);

    /* A file that has just been begun lists no processes yet, so the previous number is kept. */
    if (summary->duration_ns)
        live->running_processes = 0;
    live->running_processes += summary->running_processes;
}

/* ---- Files ---- */

/*
 * After a rotation, reads the end of the file that was current, and any files between that and the one that
 * began at `until_us`. The names of a series sort by time.
 */
static void catch_up(struct live_totals *live, int64_t until_us)
{
    int64_t from_us = live->started_us ? live->started_us : live->since_us;
    g_autofree char *first = series_name(live->path, from_us);
    g_autofree char *end = series_name(live->path, until_us);
    g_autoptr(GPtrArray) paths = series_list(live->path);

    for (guint i = 0; from_us && i < paths->len && strcmp(paths->pdata[i], end) < 0; i++) {
        g_autoptr(LiveSummary) earlier =
            strcmp(paths->pdata[i], first) >= 0
                ? live->get_summary(live->getter_data, paths->pdata[i], false, NULL)
                : NULL;

        /* A file that cannot be read leaves a gap, which begin_file() counts as a loss. */
        if (earlier && earlier->started_us >= live->started_us)
            take_summary(live, g_steal_pointer(&earlier));
    }
}

bool live_totals_update(struct live_totals *live, GError **error)
{
    struct live_summary *latest = live->get_summary(live->getter_data, live->path, true, error);

    g_clear_pointer(&live->summary, live_summary_free);
    if (!latest)
        return false;
    if (latest->started_us != live->started_us)
        catch_up(live, latest->started_us);
    take_summary(live, latest);
    return true;
}
