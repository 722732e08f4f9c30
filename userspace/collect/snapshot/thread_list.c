#include "collect/snapshot/thread_list.h"

#include "collect/system/locked.h"
#include "collect/system/moment.h"
#include "layout/arena.h"

/* With more entries than this for ended threads, all those are forgotten. */
#define MAX_ENTRIES (4 * ARENA_MAX_THREADS)

struct thread_list {
    GMutex lock;
    GHashTable *by_own_tid; /* owns the entries */
    GHashTable *living;     /* from tid to own_tid, for the threads of the last update */
    uint64_t updated;       /* the cycle count at the last update */
};

struct thread_list *thread_list_new(void)
{
    struct thread_list *list = g_new0(struct thread_list, 1);

    g_mutex_init(&list->lock);
    list->by_own_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    list->living = g_hash_table_new(NULL, NULL);
    return list;
}

void thread_list_free(struct thread_list *list)
{
    g_hash_table_unref(list->living);
    g_hash_table_unref(list->by_own_tid);
    g_mutex_clear(&list->lock);
    g_free(list);
}

static void read_name(struct thread_list_entry *entry, const struct proc *proc)
{
    g_autofree char *name = proc_thread_name(proc, entry->tid);

    if (name)
        g_strlcpy(entry->name, name, sizeof(entry->name));
}

static struct thread_list_entry *add_entry(struct thread_list *list, const struct proc *proc, pid_t tid)
{
    uint64_t own_tid = 0;

    if (!proc_thread_status(proc, tid, "NSpid", 10, &own_tid))
        return NULL;
    struct thread_list_entry *entry = g_new0(struct thread_list_entry, 1);
    *entry = (struct thread_list_entry){.tid = tid, .own_tid = (pid_t)own_tid};
    read_name(entry, proc);
    g_hash_table_insert(list->by_own_tid, GINT_TO_POINTER(entry->own_tid), entry);
    return entry;
}

static gboolean has_ended(void *key G_GNUC_UNUSED, void *entry, void *list)
{
    return ((struct thread_list_entry *)entry)->last_seen != ((struct thread_list *)list)->updated;
}

bool thread_list_update(struct thread_list *list, const struct proc *proc)
{
    uint64_t now = processor_cycles();
    g_autoptr(GArray) threads = proc_threads(proc);

    /* After an exec the threads are those of another program, and after an exit some may be missing. */
    if (proc_is_gone(proc))
        return false;
    LOCKED(&list->lock);
    g_autoptr(GHashTable) before = list->living;
    list->living = g_hash_table_new(NULL, NULL);
    list->updated = now;
    for (guint i = 0; i < threads->len; i++) {
        pid_t tid = g_array_index(threads, pid_t, i);
        struct thread_list_entry *entry =
            g_hash_table_lookup(list->by_own_tid, g_hash_table_lookup(before, GINT_TO_POINTER(tid)));

        if (entry || (entry = add_entry(list, proc, tid))) {
            entry->last_seen = now;
            g_hash_table_insert(list->living, GINT_TO_POINTER(tid), GINT_TO_POINTER(entry->own_tid));
        }
    }
    if (g_hash_table_size(list->by_own_tid) > MAX_ENTRIES + threads->len)
        g_hash_table_foreach_remove(list->by_own_tid, has_ended, list);
    return true;
}

void thread_list_rename(struct thread_list *list, const struct proc *proc)
{
    LOCKED(&list->lock);
    GHashTableIter iterator;
    void *own_tid;

    g_hash_table_iter_init(&iterator, list->living);
    while (g_hash_table_iter_next(&iterator, NULL, &own_tid))
        read_name(g_hash_table_lookup(list->by_own_tid, own_tid), proc);
}

struct thread_list_entry thread_list_find(struct thread_list *list, pid_t own_tid, uint64_t active)
{
    LOCKED(&list->lock);
    const struct thread_list_entry *known = g_hash_table_lookup(list->by_own_tid, GINT_TO_POINTER(own_tid));
    struct thread_list_entry entry =
        known ? *known : (struct thread_list_entry){.tid = own_tid, .own_tid = own_tid};

    entry.last_seen = MAX(entry.last_seen, active);
    if (entry.last_seen >= list->updated)
        entry.last_seen = UINT64_MAX;
    return entry;
}
