#include "collect/modules/code_map.h"

#include "collect/system/locked.h"

#define MAX_CURRENT 4096
#define MAX_REPLACED 1024

struct replaced_mapping {
    struct code_mapping code;
    uint32_t last_generation;
};

struct code_map {
    GMutex lock;
    GArray *current;  /* struct code_mapping; one that was unmapped stays until another takes its place */
    GArray *replaced; /* struct replaced_mapping, oldest first */
    uint32_t generation;
};

struct code_map *code_map_new(void)
{
    struct code_map *map = g_new0(struct code_map, 1);

    g_mutex_init(&map->lock);
    map->current = g_array_new(FALSE, FALSE, sizeof(struct code_mapping));
    map->replaced = g_array_new(FALSE, FALSE, sizeof(struct replaced_mapping));
    return map;
}

void code_map_free(struct code_map *map)
{
    g_array_unref(map->current);
    g_array_unref(map->replaced);
    g_mutex_clear(&map->lock);
    g_free(map);
}

static bool holds(const struct code_mapping *code, uint64_t address)
{
    return code->mapping.start <= address && address < code->mapping.end;
}

/* Whether both are parts of one file, loaded at one address. */
static bool is_same_load(const struct code_mapping *a, const struct code_mapping *b)
{
    return a->file == b->file && a->mapping.start - a->mapping.offset == b->mapping.start - b->mapping.offset;
}

static void end_generation(struct code_map *map, const struct code_mapping *code)
{
    struct replaced_mapping replaced = {*code, map->generation++};

    if (map->replaced->len == MAX_REPLACED)
        g_array_remove_index(map->replaced, 0);
    g_array_append_val(map->replaced, replaced);
}

/*
 * Returns the mapping's file unless the mapping was closed, in which case its generation has ended already.
 */
static const struct code_file *remove_current(struct code_map *map, guint index)
{
    struct code_mapping old = g_array_index(map->current, struct code_mapping, index);

    g_array_remove_index_fast(map->current, index);
    if (old.is_closed)
        return NULL;
    end_generation(map, &old);
    return old.file;
}

const struct code_file *code_map_add(struct code_map *map, const struct code_mapping *code)
{
    LOCKED(&map->lock);
    const struct code_file *displaced = NULL;

    for (guint i = map->current->len; i-- > 0;) {
        const struct code_mapping *old = &g_array_index(map->current, struct code_mapping, i);

        if (is_same_load(old, code) && holds(old, code->mapping.start) && holds(old, code->mapping.end - 1))
            return displaced;
        if (!is_same_load(old, code) &&
            (holds(old, code->mapping.start) || holds(code, old->mapping.start))) {
            const struct code_file *file = remove_current(map, i);

            displaced = file ? file : displaced;
        }
    }
    if (map->current->len == MAX_CURRENT)
        remove_current(map, MAX_CURRENT - 1);
    g_array_append_vals(map->current, code, 1);
    return displaced;
}

void code_map_close(struct code_map *map, uint64_t address)
{
    LOCKED(&map->lock);

    for (guint i = 0; i < map->current->len; i++) {
        struct code_mapping *code = &g_array_index(map->current, struct code_mapping, i);

        if (holds(code, address)) {
            code->is_closed = true;
            end_generation(map, code);
        }
    }
}

uint32_t code_map_generation(struct code_map *map)
{
    LOCKED(&map->lock);

    return map->generation;
}

bool code_map_find(struct code_map *map, uint64_t address, uint32_t generation, struct code_mapping *code)
{
    LOCKED(&map->lock);

    for (guint i = 0; i < map->replaced->len; i++) {
        const struct replaced_mapping *replaced = &g_array_index(map->replaced, struct replaced_mapping, i);

        *code = replaced->code;
        if (generation <= replaced->last_generation && holds(code, address))
            return true;
    }
    for (guint i = 0; i < map->current->len; i++) {
        *code = g_array_index(map->current, struct code_mapping, i);
        if (holds(code, address))
            return true;
    }
    return false;
}
