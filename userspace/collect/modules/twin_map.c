#include "collect/modules/twin_map.h"

#include "layout/transfers.h"

struct twin_map {
    GArray *tables[TWIN_MAP_TABLES];
    GArray *cti_patches;
    char *why_no_patches;
};

static GArray *decode_array(struct cursor *cursor, guint element_size)
{
    uint32_t count = cursor_count(cursor);
    const uint8_t *elements = cursor_take(cursor, (uint64_t)count * element_size);

    return g_array_append_vals(g_array_new(FALSE, FALSE, element_size), elements, elements ? count : 0);
}

struct twin_map *twin_map_decode(GBytes *bytes, const struct image *image, GError **error)
{
    struct twin_map *map = g_new(struct twin_map, 1);
    struct cursor cursor = cursor_over_bytes(bytes);
    struct address_range code = image_executable_range(image);

    for (int i = 0; i < TWIN_MAP_TABLES; i++)
        map->tables[i] = decode_array(&cursor, sizeof(struct twin_stretch));
    map->cti_patches = decode_array(&cursor, sizeof(struct cti_patch));
    map->why_no_patches = g_strdup(cursor_string(&cursor));
    for (guint i = 0; i < map->cti_patches->len; i++) {
        const struct cti_patch *patch = &g_array_index(map->cti_patches, struct cti_patch, i);

        if (!range_holds(code, patch->address) || !patch_is_known_cti(patch))
            cursor_fail(&cursor, "a site is of no known kind, or outside the code");
    }
    if (cursor_check(&cursor, "the table of its twins", error))
        return map;
    twin_map_free(map);
    return NULL;
}

void twin_map_free(struct twin_map *map)
{
    for (int i = 0; i < TWIN_MAP_TABLES; i++)
        g_array_unref(map->tables[i]);
    g_array_unref(map->cti_patches);
    g_free(map->why_no_patches);
    g_free(map);
}

const GArray *twin_map_patches(const struct twin_map *map, GError **error)
{
    if (!map->why_no_patches[0])
        return map->cti_patches;
    fail(error, DBMBPF_ERROR_DAMAGED, "%s", map->why_no_patches);
    return NULL;
}

static int compare_address_to_entry(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct twin_stretch *entry = element;

    return address < entry->start ? -1 : address - entry->start >= entry->size;
}

/* The entry that holds the address, or all zeros. */
static struct twin_stretch find(const struct twin_map *map, enum twin_map_table which, uint64_t address)
{
    const GArray *table = map->tables[which];
    const struct twin_stretch *found =
        table->len ? bsearch(&address, table->data, table->len, sizeof(*found), compare_address_to_entry)
                   : NULL;

    return found ? *found : (struct twin_stretch){0};
}

uint64_t twin_map_site(const struct twin_map *map, uint64_t caller, bool *is_return)
{
    struct twin_stretch site = find(map, TWIN_MAP_SITES, caller);

    *is_return = site.is_return;
    return site.dormant;
}

uint64_t twin_map_target(const struct twin_map *map, uint64_t address, bool is_return)
{
    /* A target in a dormant body needs no translation. */
    if (find(map, TWIN_MAP_FUNCTIONS, address).size)
        return address;
    return find(map, is_return ? TWIN_MAP_RETURNS : TWIN_MAP_JUMPS, address).dormant;
}
