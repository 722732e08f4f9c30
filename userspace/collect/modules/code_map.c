#include "collect/modules/code_map.h"

#define MAX_CURRENT 4096
#define MAX_REPLACED 1024

struct replaced {
    struct code_mapping span;
    uint32_t last_generation;
};

struct code_map {
    GMutex lock;
    GArray *current;  /* also those that were unmapped, until their place is taken */
    GArray *replaced; /* oldest first */
    uint32_t generation;
};

struct code_map *code_map_new(void)
{
    struct code_map *map = g_new0(struct code_map, 1);

    g_mutex_init(&map->lock);
    map->current = g_array_new(FALSE, FALSE, sizeof(struct code_mapping));
    map->replaced = g_array_new(FALSE, FALSE, sizeof(struct replaced));
    return map;
}

void code_map_free(struct code_map *map)
{
    g_array_unref(map->current);
    g_array_unref(map->replaced);
    g_mutex_clear(&map->lock);
    g_free(map);
}

static bool holds(const struct code_mapping *span, uint64_t address)
{
    return span->mapping.start <= address && address < span->mapping.end;
}

static bool agree(const struct code_mapping *a, const struct code_mapping *b)
{
    return a->file == b->file && a->mapping.start - a->mapping.offset == b->mapping.start - b->mapping.offset;
}

static void end_generation(struct code_map *map, const struct code_mapping *span)
{
    struct replaced replaced = {*span, map->generation++};

    if (map->replaced->len == MAX_REPLACED)
        g_array_remove_index(map->replaced, 0);
    g_array_append_val(map->replaced, replaced);
}

static const struct code_file *retire(struct code_map *map, guint index)
{
    struct code_mapping old = g_array_index(map->current, struct code_mapping, index);

    g_array_remove_index_fast(map->current, index);
    if (old.is_closed)
        return NULL;
    end_generation(map, &old);
    return old.file;
}

const struct code_file *code_map_add(struct code_map *map, const struct code_mapping *span)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);
    const struct code_file *displaced = NULL;

    for (guint i = map->current->len; i-- > 0;) {
        const struct code_mapping *old = &g_array_index(map->current, struct code_mapping, i);

        if (agree(old, span) && holds(old, span->mapping.start) && holds(old, span->mapping.end - 1))
            return displaced;
        if (!agree(old, span) && (holds(old, span->mapping.start) || holds(span, old->mapping.start))) {
            const struct code_file *file = retire(map, i);

            displaced = file ? file : displaced;
        }
    }
    if (map->current->len == MAX_CURRENT)
        retire(map, MAX_CURRENT - 1);
    g_array_append_vals(map->current, span, 1);
    return displaced;
}

void code_map_close(struct code_map *map, uint64_t address)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

    for (guint i = 0; i < map->current->len; i++) {
        struct code_mapping *span = &g_array_index(map->current, struct code_mapping, i);

        if (holds(span, address)) {
            span->is_closed = true;
            end_generation(map, span);
        }
    }
}

uint32_t code_map_generation(struct code_map *map)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

    return map->generation;
}

bool code_map_find(struct code_map *map, uint64_t address, uint32_t generation, struct code_mapping *span)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

    for (guint i = 0; i < map->replaced->len; i++) {
        const struct replaced *replaced = &g_array_index(map->replaced, struct replaced, i);

        *span = replaced->span;
        if (generation <= replaced->last_generation && holds(span, address))
            return true;
    }
    for (guint i = 0; i < map->current->len; i++) {
        *span = g_array_index(map->current, struct code_mapping, i);
        if (holds(span, address))
            return true;
    }
    return false;
}
