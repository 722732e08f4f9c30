#include "collect/tally.h"

/* Details come from targets. Past this many, a loss is counted without one. */
#define MAX_DETAILS 256

struct loss {
    const char *name;
    char *detail;
    uint64_t count;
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
        const struct loss *loss = &g_array_index(tally->losses, struct loss, i);

        recording_put_loss(writer, 0, loss->name, loss->detail, loss->count);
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
