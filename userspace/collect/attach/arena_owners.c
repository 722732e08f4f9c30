/*
 * An owner cannot be forgotten when it ends, since its children may still have its arena. But such a child
 * claims the arena again at every poll. So an arena is forgotten once no process has had it or claimed it for
 * a whole interval.
 */
#include "collect/attach/arena_owners.h"

#include "collect/session/session_state.h"

#define FORGETTING_INTERVAL (60 * NS_PER_SECOND)

/* Both tables lead from an arena's inode to a PID. They hold the claims of this interval and of the last. */
struct arena_owners {
    GHashTable *recent;
    GHashTable *older;
    uint64_t next_forgetting_ns;
};

struct arena_owners *arena_owners_new(void)
{
    struct arena_owners *owners = g_new(struct arena_owners, 1);

    *owners = (struct arena_owners){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                                    now_ns() + FORGETTING_INTERVAL};
    return owners;
}

void arena_owners_free(struct arena_owners *owners)
{
    g_hash_table_unref(owners->recent);
    g_hash_table_unref(owners->older);
    g_free(owners);
}

static bool claim(struct arena_owners *owners, int arena, pid_t pid)
{
    struct stat status;

    if (fstat(arena, &status) != 0)
        return false;
    void *inode = GSIZE_TO_POINTER(status.st_ino);
    void *owner = g_hash_table_lookup(owners->recent, inode);

    owner = owner ? owner : g_hash_table_lookup(owners->older, inode);
    owner = owner ? owner : GINT_TO_POINTER(pid);
    g_hash_table_insert(owners->recent, inode, owner);
    return owner == GINT_TO_POINTER(pid);
}

static void forget_older(struct arena_owners *owners, const GPtrArray *recorded_processes)
{
    for (guint i = 0; i < recorded_processes->len; i++) {
        const struct recorded_process *recorded = recorded_processes->pdata[i];

        claim(owners, recorded->state.arena, recorded->state.pid);
    }
    g_hash_table_unref(owners->older);
    owners->older = owners->recent;
    owners->recent = g_hash_table_new(NULL, NULL);
    owners->next_forgetting_ns = now_ns() + FORGETTING_INTERVAL;
}

bool arena_owners_claim(struct arena_owners *owners, int arena, pid_t pid,
                        const GPtrArray *recorded_processes)
{
    bool is_own = claim(owners, arena, pid);

    if (now_ns() >= owners->next_forgetting_ns)
        forget_older(owners, recorded_processes);
    return is_own;
}
