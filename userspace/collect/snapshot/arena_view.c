#include "collect/snapshot/arena_view.h"

#include "collect/arena/arena_file.h"
#include "collect/arena/arena_tables.h"
#include "layout/region.h"

bool arena_view_has_set(const struct arena_view *view, uint32_t slot)
{
    return slot > 0 && slot < view->header.slot_count && view->sets[slot].owner != 0;
}

bool arena_view_has_context(const struct arena_view *view, uint32_t slot)
{
    return arena_view_has_set(view, slot) && !view->sets[slot].sample;
}

bool arena_view_counts_set(const struct arena_view *view, uint32_t slot)
{
    return arena_view_has_set(view, slot) && (view->sets[slot].region != REGION_NONE || view->counts_whole);
}

bool arena_view_would_count_whole(const struct arena_view *view)
{
    const GPtrArray *files = view->process->files;
    bool has_markers = view->process->has_markers;

    for (guint i = 0; i < files->len; i++)
        has_markers |= files->pdata[i] && ((const struct module_file *)files->pdata[i])->has_markers;
    return view->output->request->all_code || !has_markers;
}

const struct module_file *arena_view_module_file(const struct arena_view *view, uint32_t index)
{
    const GPtrArray *files = view->process->files;

    return index < files->len ? files->pdata[index] : NULL;
}

uint32_t arena_view_module_number(const struct arena_view *view, uint32_t index)
{
    const struct module_file *file = arena_view_module_file(view, index);

    return file ? snapshot_output_module(view->output, file->number) : 0;
}

static bool add_load(struct arena_view *view, uint32_t index)
{
    struct arena_module load = arena_read_module(view->process->arena, index);
    uint32_t number = arena_view_module_number(view, index);

    if (view->output->parts)
        return module_loads_add(view->modules, (uint32_t)load.identity, load.counters_size, load);
    if (!number)
        return true;
    struct address_range noted = image_module(arena_view_module_file(view, index)->image)->counters;

    return module_loads_add(view->modules, number, noted.end - noted.start, load);
}

static void read_modules(struct arena_view *view)
{
    view->modules = module_loads_new_array();
    for (uint32_t i = 0; i < view->header.module_count; i++) {
        if (!add_load(view, i))
            view->damage = "a module's counters do not match its file";
    }
}

bool arena_view_read(struct arena_view *view)
{
    const struct arena_header *header = &view->header;
    int arena = view->process->arena;

    if (arena < 0)
        return false;
    if (!arena_read_header(arena, &view->header, NULL)) {
        view->header = (struct arena_header){0};
        view->damage = "the header of its counters was overwritten";
        return false;
    }
    /* A thread that has slept in a twin since the last recording may count before the request is taken up. */
    view->counts_whole =
        arena_view_is_current(view, header->session) ? header->whole : arena_view_would_count_whole(view);
    view->threads = arena_read_table(arena, offsetof(struct arena, threads), header->thread_count,
                                     sizeof(*view->threads));
    read_modules(view);
    if (!arena_tables_read_sets(arena, header, &view->sets))
        view->damage = "its table of sets was overwritten";
    return true;
}

void arena_view_clear(struct arena_view *view)
{
    g_clear_pointer(&view->modules, g_array_unref);
    g_free(view->threads);
    g_free(view->sets);
}
