#include "collect/limits/loss_counts.h"

/* Details come from targets. Past this many, a loss is counted without one. */
#define MAX_DETAILS 256

struct loss {
    const char *name;
    char *detail;
    uint64_t count;
    uint64_t written;
};

struct loss_counts {
    GMutex lock;
    GArray *losses;
};

static void loss_clear(void *loss)
{
    g_free(((struct loss *)loss)->detail);
}

struct loss_counts *loss_counts_new(void)
{
    struct loss_counts *loss_counts = g_new(struct loss_counts, 1);

    g_mutex_init(&loss_counts->lock);
    loss_counts->losses = g_array_new(FALSE, FALSE, sizeof(struct loss));
    g_array_set_clear_func(loss_counts->losses, loss_clear);
    return loss_counts;
}

void loss_counts_free(struct loss_counts *loss_counts)
{
    g_array_unref(loss_counts->losses);
    g_mutex_clear(&loss_counts->lock);
    g_free(loss_counts);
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

void loss_counts_add(struct loss_counts *loss_counts, const char *name, const char *detail, uint64_t count)
{
    g_mutex_lock(&loss_counts->lock);
    if (count)
        find_or_add(loss_counts->losses, name, detail)->count += count;
    g_mutex_unlock(&loss_counts->lock);
}

void loss_counts_write(struct loss_counts *loss_counts, struct recording_writer *writer)
{
    g_mutex_lock(&loss_counts->lock);
    for (guint i = 0; i < loss_counts->losses->len; i++) {
        struct loss *loss = &g_array_index(loss_counts->losses, struct loss, i);
        g_autofree char *earlier = loss->count ? NULL : g_strjoin(": ", loss->name, loss->detail, NULL);

        if (earlier)
            recording_put_loss(writer, 0, LOSS_EARLIER, earlier, 1);
        recording_put_loss(writer, 0, loss->name, loss->detail, loss->count);
        loss->written = loss->count;
    }
    g_mutex_unlock(&loss_counts->lock);
}

static bool may_last(const char *name)
{
    static const char *const passing[] = {LOSS_MISSED, LOSS_LATE, LOSS_NEWS, LOSS_UNREADABLE_PROCESS, NULL};

    return loss_spoils_counts(name) && !g_strv_contains(passing, name);
}

void loss_counts_restart(struct loss_counts *loss_counts)
{
    g_mutex_lock(&loss_counts->lock);
    for (guint i = loss_counts->losses->len; i-- > 0;) {
        struct loss *loss = &g_array_index(loss_counts->losses, struct loss, i);

        loss->count -= loss->written;
        loss->written = 0;
        if (!loss->count && !may_last(loss->name))
            g_array_remove_index(loss_counts->losses, i);
    }
    g_mutex_unlock(&loss_counts->lock);
}

bool loss_counts_spoils_counts(struct loss_counts *loss_counts)
{
    bool spoils = false;

    g_mutex_lock(&loss_counts->lock);
    for (guint i = 0; i < loss_counts->losses->len; i++)
        spoils |= loss_spoils_counts(g_array_index(loss_counts->losses, struct loss, i).name);
    g_mutex_unlock(&loss_counts->lock);
    return spoils;
}
