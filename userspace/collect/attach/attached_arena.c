#include "collect/attach/attached_arena.h"

static bool claim_arena(const struct attached_process *attached, int arena)
{
    return arena_owners_claim(attached->context->arena_owners, arena, attached->memory->proc->pid,
                              attached->context->session->recorded_processes);
}

/* Returns -1, without an error, if the process has no arena of its own. */
static int open_arena(const struct attached_process *attached, uint64_t address, GError **error)
{
    g_auto(Descriptor) arena = address ? process_memory_open_arena(attached->memory, address, error) : -1;
    struct arena_header header;

    return arena >= 0 && arena_read_header(arena, &header, error) && claim_arena(attached, arena)
               ? g_steal_fd(&arena)
               : -1;
}

/*
 * An open arena in which this request was never taken up may be that of a parent outside the recording. So
 * the search goes on, and the right one takes over the descriptor's number, which other threads hold.
 */
void attached_arena_find(struct attached_process *attached, uint64_t address)
{
    int *known = &attached->recorded->state.arena;
    struct arena_header header;

    if (*known >= 0 &&
        (!arena_read_header(*known, &header, NULL) || is_our_session(attached, header.session)))
        return;
    g_clear_error(&attached->why_no_arena);
    g_auto(Descriptor) arena = open_arena(attached, address, &attached->why_no_arena);
    if (*known < 0)
        *known = g_steal_fd(&arena);
    else if (arena >= 0)
        dup2(arena, *known);
}

bool attached_arena_clear_old(struct attached_process *attached, uint64_t address, int *arena, GError **error)
{
    struct arena_header header = {0};
    GError *failure = NULL;

    *arena = open_arena(attached, address, &failure);
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (*arena >= 0 && (!arena_read_header(*arena, &header, error) || !arena_clear_slots(*arena, error)))
        return false;
    attached->old_modules = header.module_count;
    /* With --cti this leaves a change unanswered, so the process waits until its libraries are patched. */
    if (*arena >= 0 && attached->context->session->request.transfers)
        arena_acknowledge(*arena, header.changes - 1);
    return true;
}

/* Finds a module by the address of its control block. */
static const struct mapped_module *find_module(const GArray *modules, uint64_t control, guint *index)
{
    for (*index = 0; *index < modules->len; ++*index) {
        if (mapped_module_control(mapped_module_in(modules, *index)) == control)
            return mapped_module_in(modules, *index);
    }
    return NULL;
}

/* A module that counted in this recording and is no longer mapped is a loss. */
static void learn_file(struct attached_process *attached, uint32_t index, const struct arena_module *entry,
                       const struct mapped_module *module)
{
    GPtrArray *files = attached->recorded->state.files;

    if (index == files->len) {
        g_ptr_array_add(files, NULL);
        if (!module && entry->counters_size && !(entry->unloaded && index < attached->old_modules))
            loss_counts_add(attached->context->session->loss_counts, LOSS_UNREADABLE_MODULE,
                            "it was unloaded before the collector could open it", 1);
    }
    if (module && !files->pdata[index])
        files->pdata[index] = (void *)module->file;
}

/*
 * A module that the table shows as unloaded may still be mapped. It is the same one only if the process has
 * always waited for its answers, and has done so for this collector.
 */
void attached_arena_sort_modules(struct attached_process *attached, const struct arena_header *header,
                                 struct gate_list *gates)
{
    const GArray *modules = attached->memory->modules;
    g_autofree struct arena_module *table =
        arena_read_table(gates->arena, offsetof(struct arena, modules), header->module_count, sizeof(*table));
    guint index;

    for (uint32_t i = 0; i < header->module_count; i++) {
        const struct mapped_module *module = find_module(modules, table[i].control, &index);
        bool is_doubtful =
            table[i].unloaded && (i < attached->old_modules || header->losses[ARENA_LOST_WAITS]);

        learn_file(attached, i, &table[i], is_doubtful ? NULL : module);
        if (module && !table[i].unloaded && find_module(gates->unlisted, table[i].control, &index)) {
            g_array_append_vals(gates->listed, module, 1);
            g_array_remove_index_fast(gates->unlisted, index);
        }
    }
    /* Once the process has taken up the request, it lists each module itself and waits for an answer. */
    if (is_our_session(attached, header->session))
        g_array_set_size(gates->unlisted, 0);
}
