#include "collect/tally.h"

/* Details come from targets. Past this many, a loss is counted without one. */
#define MAX_DETAILS 256

struct loss {
    const char *name;
    char *detail;
    uint64_t count;
    uint64_t written;
};

struct tally {
    GMutex lock;
    GArray *losses;
};

static void loss_clear(void *loss)
{
    g_free(((struct loss *)loss)->detail);
}

struct tally *tally_new(void)
{
    struct tally *tally = g_new(struct tally, 1);

    g_mutex_init(&tally->lock);
    tally->losses = g_array_new(FALSE, FALSE, sizeof(struct loss));
    g_array_set_clear_func(tally->losses, loss_clear);
    return tally;
}

void tally_free(struct tally *tally)
{
    g_array_unref(tally->losses);
    g_mutex_clear(&tally->lock);
    g_free(tally);
}

static struct loss *find_or_add(GArray *losses, const char *name, const char *detail)
{
    for (guint i = 0; i < losses->len; i++) {
        struct loss *loss = &g_array_index(losses, struct loss, i);

        if (g_str_equal(loss->name, name) && g_strcmp0(loss->detail, detail) == 0)
            return loss;
    }
    if (detail && losses->len >= MAX_DETAILS)
        return find_or_add(losses, name, NULL);
    g_array_append_vals(losses, &(struct loss){.name = name, .detail = g_strdup(detail)}, 1);
    return &g_array_index(losses, struct loss, losses->len - 1);
}

void tally_add(struct tally *tally, const char *name, const char *detail, uint64_t count)
{
    g_mutex_lock(&tally->lock);
    if (count)
        find_or_add(tally->losses, name, detail)->count += count;
    g_mutex_unlock(&tally->lock);
}

void tally_write(struct tally *tally, struct recording_writer *writer)
{
    g_mutex_lock(&tally->lock);
    for (guint i = 0; i < tally->losses->len; i++) {
        struct loss *loss = &g_array_index(tally->losses, struct loss, i);
        g_autofree char *earlier = loss->count ? NULL : g_strjoin(": ", loss->name, loss->detail, NULL);

        if (earlier)
            recording_put_loss(writer, 0, LOSS_EARLIER, earlier, 1);
        recording_put_loss(writer, 0, loss->name, loss->detail, loss->count);
        loss->written = loss->count;
    }
    g_mutex_unlock(&tally->lock);
}

static bool may_last(const char *name)
{
    static const char *const passing[] = {LOSS_MISSED, LOSS_LATE, LOSS_NEWS, LOSS_UNREADABLE_PROCESS, NULL};

    return loss_spoils_counts(name) && !g_strv_contains(passing, name);
}

void tally_restart(struct tally *tally)
{
    g_mutex_lock(&tally->lock);
    for (guint i = tally->losses->len; i-- > 0;) {
        struct loss *loss = &g_array_index(tally->losses, struct loss, i);

        loss->count -= loss->written;
        loss->written = 0;
        if (!loss->count && !may_last(loss->name))
            g_array_remove_index(tally->losses, i);
    }
    g_mutex_unlock(&tally->lock);
}

bool tally_spoils_counts(struct tally *tally)
{
    bool spoils = false;

    g_mutex_lock(&tally->lock);
    for (guint i = 0; i < tally->losses->len; i++)
        spoils |= loss_spoils_counts(g_array_index(tally->losses, struct loss, i).name);
    g_mutex_unlock(&tally->lock);
    return spoils;
}
