#include "analysis/live/follower.h"

#include "base/text.h"
#include "base/units.h"
#include "recording/losses.h"
#include "recording/series.h"

#include <string.h>

#define UNKNOWN_LOSS "unknown"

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

struct follower *follower_new(const char *path, int64_t since_us, reading_getter *get_reading, void *data)
{
    struct follower *follower = g_new(struct follower, 1);

    *follower = (struct follower){
        .meters = g_ptr_array_new_with_free_func(meter_free),
        .losses = g_ptr_array_new_with_free_func(loss_meter_free),
        .path = g_strdup(path),
        .since_us = since_us,
        .get_reading = get_reading,
        .getter_data = data,
        .meter_of_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .program_of_process = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    total_of_loss(follower, FOLLOWER_LOST_FILES);
    return follower;
}

void follower_free(struct follower *follower)
{
    g_clear_pointer(&follower->reading, reading_free);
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

static struct meter *meter_of_row(struct follower *follower, const struct reading_row *row)
{
    void *process = GUINT_TO_POINTER(row->process);
    g_autofree char *region = name_for_meter(row->region);

    if (!g_hash_table_contains(follower->program_of_process, process))
        g_hash_table_insert(follower->program_of_process, process, name_for_meter(row->program));
    const char *program = g_hash_table_lookup(follower->program_of_process, process);
    struct meter *meter = find_meter(follower, program, region, FOLLOWER_MAX_METERS);

    return meter ? meter : find_meter(follower, FOLLOWER_OVERFLOW, FOLLOWER_OVERFLOW, G_MAXUINT);
}

static void add_row(struct follower *follower, const struct reading_row *row)
{
    struct meter *meter = meter_of_row(follower, row);

    for (int i = 0; i < FIGURE_COUNT; i++)
        meter->totals[i].current += row->figures[i];
    meter->is_estimated |= row->is_estimated;
    meter->lacks_counts &= !row->has_counts;
}

/* What a rotation says about one file is no loss to all of them together. */
static void add_loss(struct follower *follower, const struct reading_loss *loss)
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

/* Takes `reading`. */
static void take_reading(struct follower *follower, struct reading *reading)
{
    const GArray *rows = reading->rows;

    if (reading->started_us < follower->since_us) {
        reading_free(reading);
        return;
    }
    g_clear_pointer(&follower->reading, reading_free);
    follower->reading = reading;
    if (reading->started_us != follower->started_us)
        begin_file(follower, reading->started_us);
    follower->ended_us =
        reading->finished ? (int64_t)((uint64_t)reading->started_us + reading->duration_ns / NS_PER_US) : 0;
    for_each_total(follower, clear_current);
    follower->recorded_ns.current = reading->duration_ns;
    for (guint i = 0; i < rows->len; i++)
        meter_of_row(follower, &g_array_index(rows, struct reading_row, i))->lacks_counts = true;
    for (guint i = 0; i < rows->len; i++)
        add_row(follower, &g_array_index(rows, struct reading_row, i));
    for (guint i = 0; i < reading->losses->len; i++)
        add_loss(follower, &g_array_index(reading->losses, struct reading_loss, i));
    for_each_total(follower, raise_value);
    for (guint i = 0; i < follower->meters->len; i++)
        add_up_bytes(follower->meters->pdata[i]);

    /* A file that has just been begun has no processes yet. */
    if (reading->duration_ns)
        follower->running_processes = 0;
    follower->running_processes += reading->running_processes;
}

/* ---- Files ---- */

/* The end of the file that was being read, and any files between it and the one that began at `until_us`. */
static void catch_up(struct follower *follower, int64_t until_us)
{
    int64_t from_us = follower->started_us ? follower->started_us : follower->since_us;
    g_autofree char *first = series_name(follower->path, from_us);
    g_autofree char *end = series_name(follower->path, until_us);
    g_autoptr(GPtrArray) paths = series_list(follower->path);

    for (guint i = 0; from_us && i < paths->len && strcmp(paths->pdata[i], end) < 0; i++) {
        g_autoptr(Reading) earlier =
            strcmp(paths->pdata[i], first) >= 0
                ? follower->get_reading(follower->getter_data, paths->pdata[i], false, NULL)
                : NULL;

        /* One that cannot be read leaves a gap, which is counted. */
        if (earlier && earlier->started_us >= follower->started_us)
            take_reading(follower, g_steal_pointer(&earlier));
    }
}

bool follower_update(struct follower *follower, GError **error)
{
    struct reading *latest = follower->get_reading(follower->getter_data, follower->path, true, error);

    g_clear_pointer(&follower->reading, reading_free);
    if (!latest)
        return false;
    if (latest->started_us != follower->started_us)
        catch_up(follower, latest->started_us);
    take_reading(follower, latest);
    return true;
}
