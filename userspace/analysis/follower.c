#include "analysis/follower.h"

#include "base/text.h"
#include "base/units.h"
#include "recording/losses.h"
#include "recording/series.h"

#include <string.h>

#define UNKNOWN_LOSS "unknown"

static const struct grouping by_region_and_process = {
    .by = {[BY_REGION] = true, [BY_PROCESS] = true}, .order = {BY_REGION, BY_PROCESS}, .count = 2};

static void meter_free(void *data)
{
    struct meter *meter = data;

    g_free(meter->program);
    g_free(meter->region);
    g_free(meter);
}

static void loss_meter_free(void *data)
{
    g_free(((struct loss_meter *)data)->kind);
    g_free(data);
}

static struct total *total_of_loss(struct follower *follower, const char *kind)
{
    struct loss_meter *meter = NULL;

    for (guint i = 0; i < follower->losses->len; i++) {
        meter = follower->losses->pdata[i];
        if (g_str_equal(meter->kind, kind))
            return &meter->total;
    }
    meter = g_new0(struct loss_meter, 1);
    meter->kind = g_strdup(kind);
    g_ptr_array_add(follower->losses, meter);
    return &meter->total;
}

struct follower *follower_new(const char *path, int64_t since_us)
{
    struct follower *follower = g_new(struct follower, 1);

    *follower = (struct follower){
        .meters = g_ptr_array_new_with_free_func(meter_free),
        .losses = g_ptr_array_new_with_free_func(loss_meter_free),
        .path = g_strdup(path),
        .since_us = since_us,
        .meter_of_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .program_of_process = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    total_of_loss(follower, FOLLOWER_LOST_FILES);
    return follower;
}

static void forget_recording(struct follower *follower)
{
    g_clear_pointer(&follower->join, join_free);
    g_clear_pointer(&follower->recording, recording_free);
}

void follower_free(struct follower *follower)
{
    forget_recording(follower);
    g_ptr_array_unref(follower->meters);
    g_ptr_array_unref(follower->losses);
    g_hash_table_unref(follower->meter_of_names);
    g_hash_table_unref(follower->program_of_process);
    g_free(follower->path);
    g_free(follower);
}

/* ---- Totals ---- */

static void for_each_total(struct follower *follower, void (*change)(struct total *total))
{
    for (guint i = 0; i < follower->meters->len; i++) {
        for (int j = 0; j < FIGURE_COUNT; j++)
            change(&((struct meter *)follower->meters->pdata[i])->totals[j]);
    }
    for (guint i = 0; i < follower->losses->len; i++)
        change(&((struct loss_meter *)follower->losses->pdata[i])->total);
    change(&follower->recorded_ns);
}

static void clear_current(struct total *total)
{
    total->current = 0;
}

static void close_current(struct total *total)
{
    total->earlier += total->current;
    total->current = 0;
}

static void raise_value(struct total *total)
{
    total->value = MAX(total->value, total->earlier + total->current);
}

/* A sum of the parts, since either of them may be standing still after an estimate was revised. */
static void add_up_bytes(struct meter *meter)
{
    struct total *totals = meter->totals;

    totals[FIGURE_BYTES].value = totals[FIGURE_READ_BYTES].value + totals[FIGURE_WRITTEN_BYTES].value;
}

static char *name_for_meter(const char *name)
{
    g_autofree char *printable = text_printable(name);

    return g_utf8_substring(printable, 0, MIN(g_utf8_strlen(printable, -1), FOLLOWER_MAX_NAME));
}

/* NULL if there is no room for it. */
static struct meter *find_meter(struct follower *follower, const char *program, const char *region,
                                guint room)
{
    g_autofree char *names = g_strconcat(program, "\n", region, NULL);
    struct meter *meter = g_hash_table_lookup(follower->meter_of_names, names);

    if (meter || follower->meters->len >= room)
        return meter;
    meter = g_new0(struct meter, 1);
    meter->program = g_strdup(program);
    meter->region = g_strdup(region);
    g_ptr_array_add(follower->meters, meter);
    g_hash_table_insert(follower->meter_of_names, g_steal_pointer(&names), meter);
    return meter;
}

static struct meter *meter_of_scope(struct follower *follower, const struct scope *scope)
{
    void *process = GUINT_TO_POINTER(scope->process->id);
    g_autofree char *region = name_for_meter(scope->region_name);

    if (!g_hash_table_contains(follower->program_of_process, process))
        g_hash_table_insert(follower->program_of_process, process, name_for_meter(scope->process->name));
    const char *program = g_hash_table_lookup(follower->program_of_process, process);
    struct meter *meter = find_meter(follower, program, region, FOLLOWER_MAX_METERS);

    return meter ? meter : find_meter(follower, FOLLOWER_OVERFLOW, FOLLOWER_OVERFLOW, G_MAXUINT);
}

static void add_row(struct follower *follower, const struct row *row)
{
    struct meter *meter = meter_of_scope(follower, row->scope);
    enum basis basis = row_basis(follower->recording, row);
    const uint64_t figures[FIGURE_COUNT] = {
        [FIGURE_ENTRIES] = row->scope->entries,
        [FIGURE_TIME_NS] = row->scope->time_ns,
        [FIGURE_INSTRUCTIONS] = row->total[METRIC_INSTRUCTIONS],
        [FIGURE_LOADS] = row->total[METRIC_LOADS],
        [FIGURE_STORES] = row->total[METRIC_STORES],
        [FIGURE_READ_BYTES] = row->total[METRIC_READ_BYTES] + row->total[METRIC_COPY_READ_BYTES],
        [FIGURE_WRITTEN_BYTES] = row->total[METRIC_WRITTEN_BYTES] + row->total[METRIC_COPY_WRITTEN_BYTES],
        [FIGURE_SELF_INSTRUCTIONS] = row->self[METRIC_INSTRUCTIONS],
        [FIGURE_SELF_BYTES] = row->self[METRIC_BYTES],
    };

    for (int i = 0; i < FIGURE_COUNT; i++)
        meter->totals[i].current += figures[i];
    meter->is_estimated |= basis != BASIS_COUNTED;
    meter->lacks_counts &= !basis_has_counts(basis);
}

/* What a rotation says about one file is no loss to all of them together. */
static void add_loss(struct follower *follower, const struct loss *loss)
{
    if (!g_str_equal(loss->name, LOSS_CUT) && !g_str_equal(loss->name, LOSS_EARLIER))
        total_of_loss(follower, loss_explanation(loss->name) ? loss->name : UNKNOWN_LOSS)->current +=
            loss->count;
}

static void begin_file(struct follower *follower, int64_t started_us)
{
    /* Both are rounded down to a microsecond. */
    if (follower->started_us && started_us > follower->ended_us + 1)
        total_of_loss(follower, FOLLOWER_LOST_FILES)->earlier++;
    for_each_total(follower, close_current);
    g_hash_table_remove_all(follower->program_of_process);
    follower->started_us = started_us;
}

static void take_join(struct follower *follower)
{
    const struct recording *recording = follower->recording;
    const struct recording_info *info = &recording->info;
    const GPtrArray *rows = follower->join->rows.items;

    if (info->started_us != follower->started_us)
        begin_file(follower, info->started_us);
    follower->ended_us =
        recording->finished ? (int64_t)((uint64_t)info->started_us + info->duration_ns / NS_PER_US) : 0;
    for_each_total(follower, clear_current);
    follower->recorded_ns.current = info->duration_ns;
    for (guint i = 0; i < rows->len; i++)
        meter_of_scope(follower, ((const struct row *)rows->pdata[i])->scope)->lacks_counts = true;
    for (guint i = 0; i < rows->len; i++)
        add_row(follower, rows->pdata[i]);
    for (guint i = 0; i < recording->losses->len; i++)
        add_loss(follower, recording->losses->pdata[i]);
    for_each_total(follower, raise_value);
    for (guint i = 0; i < follower->meters->len; i++)
        add_up_bytes(follower->meters->pdata[i]);

    /* A file that has just been begun has no processes yet. */
    if (info->duration_ns)
        follower->running_processes = 0;
    for (guint i = 0; i < recording->processes->len; i++)
        follower->running_processes +=
            ((const struct recording_process *)recording->processes->pdata[i])->still_running;
}

/* ---- Files ---- */

/* Takes `recording`. */
static bool take_recording(struct follower *follower, struct recording *recording, GError **error)
{
    forget_recording(follower);
    if (recording->info.started_us < follower->since_us) {
        recording_free(recording);
        return true;
    }
    follower->recording = recording;
    follower->join = join_new(recording, &by_region_and_process, error);
    if (follower->join)
        take_join(follower);
    return follower->join != NULL;
}

/* The end of the file that was being read, and any files between it and the one that began at `until_us`. */
static void catch_up(struct follower *follower, int64_t until_us)
{
    int64_t from_us = follower->started_us ? follower->started_us : follower->since_us;
    g_autofree char *first = series_name(follower->path, from_us);
    g_autofree char *end = series_name(follower->path, until_us);
    g_autoptr(GPtrArray) paths = series_list(follower->path);

    for (guint i = 0; from_us && i < paths->len && strcmp(paths->pdata[i], end) < 0; i++) {
        struct recording *earlier =
            strcmp(paths->pdata[i], first) >= 0 ? recording_read(paths->pdata[i], NULL) : NULL;

        /* One that cannot be read leaves a gap, which is counted. */
        if (earlier && earlier->info.started_us >= follower->started_us)
            take_recording(follower, earlier, NULL);
        else
            recording_free(earlier);
    }
}

bool follower_update(struct follower *follower, GError **error)
{
    if (follower->join && recording_refresh(follower->recording, NULL) &&
        join_refresh(follower->join, NULL)) {
        take_join(follower);
        return true;
    }
    forget_recording(follower);

    struct recording *latest = recording_read(follower->path, error);
    if (!latest)
        return false;
    if (latest->info.started_us != follower->started_us)
        catch_up(follower, latest->info.started_us);
    return take_recording(follower, latest, error);
}
