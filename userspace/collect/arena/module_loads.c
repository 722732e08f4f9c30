#include "collect/arena/module_loads.h"

#include "collect/arena/arena_file.h"
#include "recording/sparse.h"

/* This limits all loads of one module together. */
#define MAX_COUNTER_BYTES (256U << 20)
#define PAGE_BYTES 4096

static void loads_clear(void *loads)
{
    g_array_unref(((struct module_loads *)loads)->offsets);
}

GArray *module_loads_new_array(void)
{
    GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct module_loads));

    g_array_set_clear_func(modules, loads_clear);
    return modules;
}

static struct module_loads *find_or_add(GArray *modules, uint32_t number, size_t counters)
{
    for (guint i = 0; i < modules->len; i++) {
        if (g_array_index(modules, struct module_loads, i).module == number)
            return &g_array_index(modules, struct module_loads, i);
    }
    struct module_loads loads = {number, counters, g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    g_array_append_val(modules, loads);
    return &g_array_index(modules, struct module_loads, modules->len - 1);
}

bool module_loads_add(GArray *modules, uint32_t number, uint64_t counters_size, struct arena_module load)
{
    /* A forked child leaves empty the places of the modules that its parent had unloaded. */
    if (load.unloaded && !load.counters_size)
        return true;
    struct module_loads *loads = find_or_add(modules, number, counters_size / sizeof(__u64));
    if (load.counters_size / sizeof(__u64) != loads->counters ||
        load.counters_size > MAX_COUNTER_BYTES / (loads->offsets->len + 1) ||
        load.counters_offset > INT64_MAX / 2)
        return false;
    g_array_append_val(loads->offsets, load.counters_offset);
    return true;
}

void counter_window_start(struct counter_window *window, int arena, uint64_t slot_offset)
{
    window->arena = arena;
    window->slot_offset = slot_offset;
    window->start = window->data = window->end = 0;
    window->has_moved = false;
}

/*
 * Skips the hole at `start`, if there is one, and reads on to the end of the last page that is wanted, or
 * until the window is full.
 */
static void move_window(struct counter_window *window, uint64_t start, uint64_t wanted_end)
{
    off_t data = lseek(window->arena, (off_t)start, SEEK_DATA);

    window->has_moved = true;
    window->start = start;
    window->data = window->end = data < 0 ? UINT64_MAX : (uint64_t)data;
    if (window->data >= wanted_end)
        return;
    window->end =
        MIN((wanted_end + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES, window->data + sizeof(window->counters));
    arena_read(window->arena, window->data, window->counters, window->end - window->data);
}

static GBytes *read_load(struct counter_window *window, uint64_t offset, size_t count)
{
    const uint64_t size = sizeof(*window->counters);
    uint64_t start = (window->slot_offset + offset) / size * size;
    uint64_t end = start + count * size;
    struct sparse_writer writer = {0};

    for (uint64_t at = start; at < end;) {
        if (at < window->start || at >= window->end)
            move_window(window, at, end);
        for (at = MAX(at, window->data); at < MIN(end, window->end); at += size) {
            __u64 value = window->counters[(at - window->data) / size];

            if (value && !writer.bytes)
                writer.bytes = g_byte_array_new();
            sparse_put(&writer, (at - start) / size, value);
        }
    }
    /*
     * This returns a copy, which unlike the array has no spare room. Some results are kept for a long time.
     */
    g_autoptr(GByteArray) bytes = writer.bytes;
    return bytes ? g_bytes_new(bytes->data, bytes->len) : NULL;
}

GBytes *module_loads_read(const struct module_loads *loads, struct counter_window *window)
{
    GBytes *sum = NULL;

    window->has_moved = false;
    for (guint i = 0; i < loads->offsets->len; i++) {
        g_autoptr(GBytes) load =
            read_load(window, g_array_index(loads->offsets, uint64_t, i), loads->counters);
        g_autoptr(GBytes) earlier = load ? sum : NULL;

        sum = load ? sparse_combine(load, SPARSE_ADD, earlier) : sum;
    }
    return sum;
}
