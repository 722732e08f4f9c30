#include "collect/roster.h"

#include "collect/moment.h"
#include "layout/arena.h"

/* Beyond this, those that have ended are forgotten. */
#define MAX_ENTRIES (4 * ARENA_MAX_THREADS)

struct roster {
    GMutex lock;
    GHashTable *by_own_tid; /* owns the entries */
    GHashTable *living;     /* from tid to own_tid */
    uint64_t updated;
};

struct roster *roster_new(void)
{
    struct roster *roster = g_new0(struct roster, 1);

    g_mutex_init(&roster->lock);
    roster->by_own_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    roster->living = g_hash_table_new(NULL, NULL);
    return roster;
}

void roster_free(struct roster *roster)
{
    g_hash_table_unref(roster->living);
    g_hash_table_unref(roster->by_own_tid);
    g_mutex_clear(&roster->lock);
    g_free(roster);
}

static void read_name(struct roster_entry *entry, const struct proc *proc)
{
    g_autofree char *name = proc_thread_name(proc, entry->tid);

    if (name)
        g_strlcpy(entry->name, name, sizeof(entry->name));
}

static struct roster_entry *enrol(struct roster *roster, const struct proc *proc, pid_t tid)
{
    uint64_t own_tid = 0;

    if (!proc_thread_status(proc, tid, "NSpid", 10, &own_tid))
        return NULL;
    struct roster_entry *entry = g_new0(struct roster_entry, 1);
    *entry = (struct roster_entry){.tid = tid, .own_tid = (pid_t)own_tid};
    read_name(entry, proc);
    g_hash_table_insert(roster->by_own_tid, GINT_TO_POINTER(entry->own_tid), entry);
    return entry;
}

static gboolean has_ended(void *key G_GNUC_UNUSED, void *entry, void *roster)
{
    return ((struct roster_entry *)entry)->last_seen != ((struct roster *)roster)->updated;
}

bool roster_update(struct roster *roster, const struct proc *proc)
{
    uint64_t now = __rdtsc();
    g_autoptr(GArray) threads = proc_threads(proc);

    /* The list may be of another program's threads, or cut short by the exit. */
    if (proc_is_gone(proc))
        return false;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
    g_autoptr(GHashTable) before = roster->living;
    roster->living = g_hash_table_new(NULL, NULL);
    roster->updated = now;
    for (guint i = 0; i < threads->len; i++) {
        pid_t tid = g_array_index(threads, pid_t, i);
        struct roster_entry *entry =
            g_hash_table_lookup(roster->by_own_tid, g_hash_table_lookup(before, GINT_TO_POINTER(tid)));

        if (entry || (entry = enrol(roster, proc, tid))) {
            entry->last_seen = now;
            g_hash_table_insert(roster->living, GINT_TO_POINTER(tid), GINT_TO_POINTER(entry->own_tid));
        }
    }
    if (g_hash_table_size(roster->by_own_tid) > MAX_ENTRIES + threads->len)
        g_hash_table_foreach_remove(roster->by_own_tid, has_ended, roster);
    return true;
}

void roster_rename(struct roster *roster, const struct proc *proc)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
    GHashTableIter iterator;
    void *own_tid;

    g_hash_table_iter_init(&iterator, roster->living);
    while (g_hash_table_iter_next(&iterator, NULL, &own_tid))
        read_name(g_hash_table_lookup(roster->by_own_tid, own_tid), proc);
}

struct roster_entry roster_find(struct roster *roster, pid_t own_tid, uint64_t active)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
    const struct roster_entry *known = g_hash_table_lookup(roster->by_own_tid, GINT_TO_POINTER(own_tid));
    struct roster_entry entry = known ? *known : (struct roster_entry){.tid = own_tid, .own_tid = own_tid};

    entry.last_seen = MAX(entry.last_seen, active);
    if (entry.last_seen >= roster->updated)
        entry.last_seen = UINT64_MAX;
    return entry;
}
