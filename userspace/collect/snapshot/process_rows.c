#include "collect/snapshot/process_rows.h"

#include "collect/limits/store_budget.h"
#include "layout/region.h"

struct thread_row {
    uint32_t id;
    /* As they were last written: */
    uint32_t sharers;
    struct thread_list_entry listed;
};

struct process_rows {
    GHashTable *threads;          /* struct thread_row, by owner */
    GHashTable *sets;             /* struct set_row, by slot */
    GHashTable *open_at_rotation; /* a set of slots; NULL in the process's first file */
};

static void set_row_free(void *set)
{
    g_free(((struct set_row *)set)->probe_latencies);
    g_free(set);
}

struct process_rows *process_rows_new(void)
{
    struct process_rows *rows = g_new0(struct process_rows, 1);

    rows->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    rows->sets = g_hash_table_new_full(NULL, NULL, NULL, set_row_free);
    return rows;
}

void process_rows_free(struct process_rows *rows)
{
    g_hash_table_unref(rows->threads);
    g_hash_table_unref(rows->sets);
    g_clear_pointer(&rows->open_at_rotation, g_hash_table_unref);
    g_free(rows);
}

static void note_if_open(void *slot, void *set, void *open_slots)
{
    if (((const struct set_row *)set)->record.open_at_end)
        g_hash_table_add(open_slots, slot);
}

void process_rows_begin_file(struct process_rows *rows)
{
    g_clear_pointer(&rows->open_at_rotation, g_hash_table_unref);
    rows->open_at_rotation = g_hash_table_new(NULL, NULL);
    g_hash_table_foreach(rows->sets, note_if_open, rows->open_at_rotation);
    g_hash_table_remove_all(rows->sets);
    g_hash_table_remove_all(rows->threads);
}

bool process_rows_follow_rotation(const struct process_rows *rows)
{
    return rows->open_at_rotation != NULL;
}

bool process_rows_was_open_at_rotation(const struct process_rows *rows, uint32_t slot)
{
    return rows->open_at_rotation && g_hash_table_contains(rows->open_at_rotation, GUINT_TO_POINTER(slot));
}

uint64_t process_rows_memory(const struct process_rows *rows)
{
    return g_hash_table_size(rows->sets) * (BUDGET_HASH_ENTRY_BYTES + sizeof(struct set_row));
}

uint32_t process_rows_put_thread(struct process_rows *rows, const struct arena_view *view, uint32_t owner)
{
    const struct process_state *process = view->process;
    const struct arena_thread *thread = &view->threads[owner - 1];
    struct thread_row *row = g_hash_table_lookup(rows->threads, GUINT_TO_POINTER(owner));
    struct thread_list_entry listed = thread_list_find(process->thread_list, (pid_t)thread->tid, 0);
    uint32_t sharers = arena_view_is_current(view, thread->session) ? thread->sharers : 0;

    if (!listed.name[0] && listed.tid == process->pid)
        g_strlcpy(listed.name, process->name, sizeof(listed.name));
    if (!row) {
        row = g_new0(struct thread_row, 1);
        row->id = ++view->output->threads;
        g_hash_table_insert(rows->threads, GUINT_TO_POINTER(owner), row);
    } else if (row->sharers == sharers && row->listed.own_tid == listed.own_tid &&
               (!listed.name[0] || g_str_equal(row->listed.name, listed.name))) {
        return row->id;
    }
    row->sharers = sharers;
    row->listed = listed;
    recording_put_thread(view->output->writer, &(struct recording_thread){
                                                   .id = row->id,
                                                   .process = process->id,
                                                   .tid = (uint32_t)listed.tid,
                                                   .name = listed.name,
                                                   .sharers = sharers,
                                               });
    return row->id;
}

uint32_t process_rows_find_thread(const struct process_rows *rows, uint32_t owner)
{
    const struct thread_row *row = g_hash_table_lookup(rows->threads, GUINT_TO_POINTER(owner));

    return row ? row->id : 0;
}

static struct set_row *find_set(const struct process_rows *rows, uint32_t slot)
{
    return g_hash_table_lookup(rows->sets, GUINT_TO_POINTER(slot));
}

bool process_rows_has_set(const struct process_rows *rows, uint32_t slot)
{
    return find_set(rows, slot) != NULL;
}

/* A region counts as open at the start until its statistics show an entry. */
static struct set_row *add_set(struct process_rows *rows, const struct arena_view *view, uint32_t slot,
                               const struct set_row *parent)
{
    struct snapshot_output *output = view->output;
    const struct arena_set *source = &view->sets[slot];
    struct set_row *set = g_new0(struct set_row, 1);

    set->record = (struct recording_set){
        .id = ++output->sets,
        .thread = parent ? parent->record.thread : process_rows_put_thread(rows, view, source->owner),
        .parent = parent ? parent->record.id : 0,
        .region = source->region,
        .sample = source->sample,
        .open_at_start = source->region != REGION_NONE && !source->sample,
    };
    g_hash_table_insert(rows->sets, GUINT_TO_POINTER(slot), set);
    recording_put_set(output->writer, &set->record, NULL);
    if (output->request->traces)
        recording_add_slot(output->writer, set->record.id, slot);
    return set;
}

struct set_row *process_rows_need_set(struct process_rows *rows, const struct arena_view *view, uint32_t slot)
{
    g_autoptr(GSList) missing = NULL; /* outermost first */
    struct set_row *set = NULL;

    for (; slot && !(set = find_set(rows, slot)); slot = view->sets[slot].parent)
        missing = g_slist_prepend(missing, GUINT_TO_POINTER(slot));
    for (const GSList *link = missing; link; link = link->next)
        set = add_set(rows, view, GPOINTER_TO_UINT(link->data), set);
    return set;
}
