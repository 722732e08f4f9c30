#include "collect/snapshot/thread_list.h"

#include "collect/system/moment.h"
#include "layout/arena.h"

/* Beyond this, those that have ended are forgotten. */
#define MAX_ENTRIES (4 * ARENA_MAX_THREADS)

struct thread_list {
    GMutex lock;
    GHashTable *by_own_tid; /* owns the entries */
    GHashTable *living;     /* from tid to own_tid */
    uint64_t updated;
};

struct thread_list *thread_list_new(void)
{
    struct thread_list *thread_list = g_new0(struct thread_list, 1);

    g_mutex_init(&thread_list->lock);
    thread_list->by_own_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    thread_list->living = g_hash_table_new(NULL, NULL);
    return thread_list;
}

void thread_list_free(struct thread_list *thread_list)
{
    g_hash_table_unref(thread_list->living);
    g_hash_table_unref(thread_list->by_own_tid);
    g_mutex_clear(&thread_list->lock);
    g_free(thread_list);
}

static void read_name(struct thread_list_entry *entry, const struct proc *proc)
{
    g_autofree char *name = proc_thread_name(proc, entry->tid);

    if (name)
        g_strlcpy(entry->name, name, sizeof(entry->name));
}

static struct thread_list_entry *enrol(struct thread_list *thread_list, const struct proc *proc, pid_t tid)
{
    uint64_t own_tid = 0;

    if (!proc_thread_status(proc, tid, "NSpid", 10, &own_tid))
        return NULL;
    struct thread_list_entry *entry = g_new0(struct thread_list_entry, 1);
    *entry = (struct thread_list_entry){.tid = tid, .own_tid = (pid_t)own_tid};
    read_name(entry, proc);
    g_hash_table_insert(thread_list->by_own_tid, GINT_TO_POINTER(entry->own_tid), entry);
    return entry;
}

static gboolean has_ended(void *key G_GNUC_UNUSED, void *entry, void *thread_list)
{
    return ((struct thread_list_entry *)entry)->last_seen != ((struct thread_list *)thread_list)->updated;
}

bool thread_list_update(struct thread_list *thread_list, const struct proc *proc)
{
    uint64_t now = machine_cycles();
    g_autoptr(GArray) threads = proc_threads(proc);

    /* The list may be of another program's threads, or cut short by the exit. */
    if (proc_is_gone(proc))
        return false;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread_list->lock);
    g_autoptr(GHashTable) before = thread_list->living;
    thread_list->living = g_hash_table_new(NULL, NULL);
    thread_list->updated = now;
    for (guint i = 0; i < threads->len; i++) {
        pid_t tid = g_array_index(threads, pid_t, i);
        struct thread_list_entry *entry =
            g_hash_table_lookup(thread_list->by_own_tid, g_hash_table_lookup(before, GINT_TO_POINTER(tid)));

        if (entry || (entry = enrol(thread_list, proc, tid))) {
            entry->last_seen = now;
            g_hash_table_insert(thread_list->living, GINT_TO_POINTER(tid), GINT_TO_POINTER(entry->own_tid));
        }
    }
    if (g_hash_table_size(thread_list->by_own_tid) > MAX_ENTRIES + threads->len)
        g_hash_table_foreach_remove(thread_list->by_own_tid, has_ended, thread_list);
    return true;
}

void thread_list_rename(struct thread_list *thread_list, const struct proc *proc)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread_list->lock);
    GHashTableIter iterator;
    void *own_tid;

    g_hash_table_iter_init(&iterator, thread_list->living);
    while (g_hash_table_iter_next(&iterator, NULL, &own_tid))
        read_name(g_hash_table_lookup(thread_list->by_own_tid, own_tid), proc);
}

struct thread_list_entry thread_list_find(struct thread_list *thread_list, pid_t own_tid, uint64_t active)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread_list->lock);
    const struct thread_list_entry *known =
        g_hash_table_lookup(thread_list->by_own_tid, GINT_TO_POINTER(own_tid));
    struct thread_list_entry entry =
        known ? *known : (struct thread_list_entry){.tid = own_tid, .own_tid = own_tid};

    entry.last_seen = MAX(entry.last_seen, active);
    if (entry.last_seen >= thread_list->updated)
        entry.last_seen = UINT64_MAX;
    return entry;
}
