#include "collect/loads.h"

#include "collect/arena_file.h"
#include "recording/sparse.h"

#define MAX_COUNTER_BYTES (256U << 20)
#define COUNTERS_AT_ONCE 2048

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

static GBytes *read_load(int arena, uint64_t offset, size_t count)
{
    struct sparse_writer writer = {g_byte_array_new(), 0};
    __u64 counters[COUNTERS_AT_ONCE];

    for (uint64_t first = 0; first < count; first += COUNTERS_AT_ONCE) {
        off_t data = lseek(arena, (off_t)(offset + first * sizeof(*counters)), SEEK_DATA);

        if (data < 0 || (first = ((uint64_t)data - offset) / sizeof(*counters)) >= count)
            break;
        size_t some = MIN(count - first, COUNTERS_AT_ONCE);
        arena_read(arena, offset + first * sizeof(*counters), counters, some * sizeof(*counters));
        for (size_t i = 0; i < some; i++)
            sparse_put(&writer, first + i, counters[i]);
    }
    /* A copy has no spare room, and some are kept for long. */
    g_autoptr(GByteArray) bytes = writer.bytes;
    return g_bytes_new(bytes->data, bytes->len);
}

GBytes *loads_read(const struct loads *loads, int arena, uint64_t slot_offset)
{
    GBytes *sum = NULL;

    for (guint i = 0; i < loads->offsets->len; i++) {
        g_autoptr(GBytes) earlier = sum;
        g_autoptr(GBytes) load =
            read_load(arena, slot_offset + g_array_index(loads->offsets, uint64_t, i), loads->counters);

        sum = sparse_combine(load, SPARSE_ADD, earlier);
    }
    return sum ? sum : g_bytes_new(NULL, 0);
}
