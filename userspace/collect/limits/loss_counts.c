#include "collect/limits/loss_counts.h"

#include "collect/system/locked.h"

/*
 * A process can cause any number of different details. Past this many entries, a loss is counted without its
 * detail.
 */
#define MAX_DETAILS 256

struct counted_loss {
    const char *name;
    char *detail;
    uint64_t count;   /* in the current file; 0 for a loss that is only remembered from an earlier one */
    uint64_t written; /* the part of `count` that the file holds */
};

struct loss_counts {
    GMutex lock;
    GArray *losses;
};

static void counted_loss_clear(void *loss)
{
    g_free(((struct counted_loss *)loss)->detail);
}

struct loss_counts *loss_counts_new(void)
{
    struct loss_counts *loss_counts = g_new(struct loss_counts, 1);

    g_mutex_init(&loss_counts->lock);
    loss_counts->losses = g_array_new(FALSE, FALSE, sizeof(struct counted_loss));
    g_array_set_clear_func(loss_counts->losses, counted_loss_clear);
    return loss_counts;
}

void loss_counts_free(struct loss_counts *loss_counts)
{
    g_array_unref(loss_counts->losses);
    g_mutex_clear(&loss_counts->lock);
    g_free(loss_counts);
}

static struct counted_loss *find_or_add(GArray *losses, const char *name, const char *detail)
{
    for (guint i = 0; i < losses->len; i++) {
        struct counted_loss *loss = &g_array_index(losses, struct counted_loss, i);

        if (g_str_equal(loss->name, name) && g_strcmp0(loss->detail, detail) == 0)
            return loss;
    }
    if (detail && losses->len >= MAX_DETAILS)
        return find_or_add(losses, name, NULL);
    g_array_append_vals(losses, &(struct counted_loss){.name = name, .detail = g_strdup(detail)}, 1);
    return &g_array_index(losses, struct counted_loss, losses->len - 1);
}

void loss_counts_add(struct loss_counts *loss_counts, const char *name, const char *detail, uint64_t count)
{
    LOCKED(&loss_counts->lock);
    if (count)
        find_or_add(loss_counts->losses, name, detail)->count += count;
}

void loss_counts_write(struct loss_counts *loss_counts, struct recording_writer *writer)
{
    LOCKED(&loss_counts->lock);
    for (guint i = 0; i < loss_counts->losses->len; i++) {
        struct counted_loss *loss = &g_array_index(loss_counts->losses, struct counted_loss, i);
        g_autofree char *earlier = loss->count ? NULL : g_strjoin(": ", loss->name, loss->detail, NULL);

        if (earlier)
            recording_put_loss(writer, 0, LOSS_EARLIER, earlier, 1);
        recording_put_loss(writer, 0, loss->name, loss->detail, loss->count);
        loss->written = loss->count;
    }
}

static bool has_lasting_effect(const char *name)
{
    static const char *const passing[] = {LOSS_MISSED, LOSS_LATE, LOSS_NEWS, LOSS_UNREADABLE_PROCESS, NULL};

    return loss_spoils_counts(name) && !g_strv_contains(passing, name);
}

void loss_counts_begin_file(struct loss_counts *loss_counts)
{
    LOCKED(&loss_counts->lock);
    for (guint i = loss_counts->losses->len; i-- > 0;) {
        struct counted_loss *loss = &g_array_index(loss_counts->losses, struct counted_loss, i);

        loss->count -= loss->written;
        loss->written = 0;
        if (!loss->count && !has_lasting_effect(loss->name))
            g_array_remove_index(loss_counts->losses, i);
    }
}

bool loss_counts_spoils_counts(struct loss_counts *loss_counts)
{
    bool spoils = false;

    LOCKED(&loss_counts->lock);
    for (guint i = 0; i < loss_counts->losses->len; i++)
        spoils |= loss_spoils_counts(g_array_index(loss_counts->losses, struct counted_loss, i).name);
    return spoils;
}
