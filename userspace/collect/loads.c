#include "collect/loads.h"

#include "collect/arena_file.h"

#define MAX_COUNTER_BYTES (256U << 20)

static void loads_clear(void *loads)
{
    g_array_unref(((struct loads *)loads)->offsets);
}

GArray *loads_new(void)
{
    GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct loads));

    g_array_set_clear_func(modules, loads_clear);
    return modules;
}

static struct loads *find_or_add(GArray *modules, uint32_t number, size_t counters)
{
    for (guint i = 0; i < modules->len; i++) {
        if (g_array_index(modules, struct loads, i).module == number)
            return &g_array_index(modules, struct loads, i);
    }
    struct loads loads = {number, counters, g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    g_array_append_val(modules, loads);
    return &g_array_index(modules, struct loads, modules->len - 1);
}

bool loads_add(GArray *modules, uint32_t number, const struct module_file *file, struct arena_module load)
{
    struct address_range noted = image_module(file->image)->counters;

    /* A forked child leaves empty the places of the modules that its parent had unloaded. */
    if (load.unloaded && !load.counters_size)
        return true;
    struct loads *loads = find_or_add(modules, number, (noted.end - noted.start) / sizeof(__u64));
    if (load.counters_size / sizeof(__u64) != loads->counters ||
        load.counters_size > MAX_COUNTER_BYTES / (loads->offsets->len + 1) ||
        load.counters_offset > INT64_MAX / 2)
        return false;
    g_array_append_val(loads->offsets, load.counters_offset);
    return true;
}

__u64 *loads_read(const struct loads *loads, int arena, uint64_t slot_offset)
{
    __u64 *sum = NULL;

    for (guint i = 0; i < loads->offsets->len; i++) {
        uint64_t offset = slot_offset + g_array_index(loads->offsets, uint64_t, i);

        if (!arena_has_data(arena, offset, loads->counters * sizeof(*sum)))
            continue;
        __u64 *counters = arena_read_table(arena, offset, loads->counters, sizeof(*sum));
        for (size_t j = 0; sum && j < loads->counters; j++)
            counters[j] += sum[j];
        g_free(sum);
        sum = counters;
    }
    return sum;
}
