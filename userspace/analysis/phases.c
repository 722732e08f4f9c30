#include "analysis/phases.h"

#include "analysis/kmeans.h"

#include <stdlib.h>

#define MAX_CANDIDATES 32
#define BALANCING_ROUNDS 8

struct candidate {
    uint32_t span;
    int flaws;
    float distance;
};

/* The spans that may stand for a cluster, the best first. */
struct shortlist {
    struct candidate items[MAX_CANDIDATES];
    uint32_t count;
    uint32_t chosen;
    uint32_t spans;
    uint64_t instructions;
    double typical_length; /* the mean, weighted by length */
    double spread;         /* the mean distance */
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    return a->flaws != b->flaws ? a->flaws < b->flaws : a->distance < b->distance;
}

static void offer(struct shortlist *list, struct candidate candidate)
{
    if (list->count == MAX_CANDIDATES && !is_better(&candidate, &list->items[MAX_CANDIDATES - 1]))
        return;
    list->count += list->count < MAX_CANDIDATES;

    uint32_t at = list->count - 1;
    for (; at > 0 && is_better(&candidate, &list->items[at - 1]); at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = candidate;
}

/* The worst counts most. The first and the last span have a boundary that no marker gives exactly. */
static int count_flaws(const struct phases *phases, const struct shortlist *list, uint32_t index, float distance)
{
    const struct span *span = sketch_span(phases->sketch, index);
    bool is_short = (double)span->instructions < list->typical_length / 2;
    bool is_unusual = distance > 1.001 * list->spread;
    bool is_outermost = index == 0 || index + 1 == phases->sketch->spans->len;

    return 8 * is_short + 4 * (span->start < phases->warmup) + 2 * is_unusual + is_outermost;
}

static struct shortlist *make_shortlists(const struct phases *phases, const struct cloud *cloud,
                                         const struct clusters *clusters)
{
    struct shortlist *lists = g_new0(struct shortlist, clusters->count);

    for (uint32_t i = 0; i < cloud->count; i++) {
        struct shortlist *list = &lists[clusters->labels[i]];
        uint64_t instructions = sketch_span(phases->sketch, i)->instructions;
        double share = cloud->weights[i] / clusters->weights[clusters->labels[i]];

        list->spans++;
        list->instructions += instructions;
        list->typical_length += share * (double)instructions;
        list->spread += share * clusters->distances[i];
    }
    for (uint32_t i = 0; i < cloud->count; i++) {
        struct shortlist *list = &lists[clusters->labels[i]];
        float distance = clusters->distances[i];

        offer(list, (struct candidate){i, count_flaws(phases, list, i, distance), distance});
    }
    return lists;
}

static void add_scaled(struct projection *sum, const struct projection *term, double scale)
{
    for (int d = 0; d < DIMENSIONS; d++)
        sum->at[d] += (float)scale * term->at[d];
}

/*
 * The spans nearest to the centres tend to err on the same side, since they lack whatever is rare. So, of
 * those that are typical of each cluster, this takes the one whose error best cancels that of the others.
 */
static void balance(struct shortlist *lists, const struct cloud *cloud, const struct clusters *clusters)
{
    struct projection missing = {0};

    for (uint32_t c = 0; c < clusters->count; c++) {
        add_scaled(&missing, &clusters->centres[c], clusters->weights[c]);
        add_scaled(&missing, &cloud->points[lists[c].items[0].span], -clusters->weights[c]);
    }
    for (uint32_t step = 0; step < BALANCING_ROUNDS * clusters->count; step++) {
        struct shortlist *list = &lists[step % clusters->count];
        double weight = clusters->weights[step % clusters->count];
        struct projection wanted = cloud->points[list->items[list->chosen].span];

        add_scaled(&missing, &wanted, weight);
        wanted = (struct projection){0};
        add_scaled(&wanted, &missing, 1 / weight);
        for (uint32_t i = 0; i < list->count && list->items[i].flaws == list->items[0].flaws; i++) {
            if (projection_distance(&cloud->points[list->items[i].span], &wanted) <
                projection_distance(&cloud->points[list->items[list->chosen].span], &wanted))
                list->chosen = i;
        }
        add_scaled(&missing, &cloud->points[list->items[list->chosen].span], -weight);
    }
}

static int compare_points(const void *left, const void *right)
{
    const struct phase *a = left, *b = right;

    return (a->point > b->point) - (a->point < b->point);
}

static void number_phases(struct phases *phases, const struct shortlist *lists, const struct clusters *clusters)
{
    g_autofree uint32_t *numbers = g_new(uint32_t, phases->count);

    for (uint32_t c = 0; c < phases->count; c++) {
        const struct shortlist *list = &lists[c];

        phases->items[c] = (struct phase){
            .point = list->items[list->chosen].span, .spans = list->spans, .instructions = list->instructions};
    }
    qsort(phases->items, phases->count, sizeof *phases->items, compare_points);
    for (uint32_t i = 0; i < phases->count; i++)
        numbers[clusters->labels[phases->items[i].point]] = phases->items[i].number = i;
    for (guint i = 0; i < phases->sketch->spans->len; i++)
        phases->of_span[i] = numbers[clusters->labels[i]];
}

/* No two start together, because gem5 tells its regions apart by their starts. */
static void place_warmups(struct phases *phases)
{
    uint32_t earliest = 0;

    for (struct phase *phase = phases->items; phase < phases->items + phases->count; phase++) {
        uint64_t start = sketch_span(phases->sketch, phase->point)->start;

        phase->warmup = phase->point;
        while (phase->warmup > earliest && start - sketch_span(phases->sketch, phase->warmup)->start < phases->warmup)
            phase->warmup--;
        earliest = phase->warmup + 1;
    }
}

struct phases *phases_find(const struct sketch *sketch, uint32_t max_count, uint64_t warmup)
{
    guint count = sketch->spans->len;
    g_autofree double *weights = g_new(double, count);
    g_autoptr(GRand) random = g_rand_new_with_seed(sketch->seed);
    const struct cloud cloud = {&g_array_index(sketch->projections, struct projection, 0), weights, count};

    for (guint i = 0; i < count; i++)
        weights[i] = (double)sketch_span(sketch, i)->instructions / (double)sketch->instructions;

    g_autoptr(Clusters) clusters = kmeans(&cloud, kmeans_choose_k(&cloud, max_count, random), random);
    struct phases *phases = g_new(struct phases, 1);
    *phases = (struct phases){sketch, warmup, clusters->count, g_new0(struct phase, clusters->count),
                              g_new(uint32_t, count)};

    g_autofree struct shortlist *lists = make_shortlists(phases, &cloud, clusters);
    if (!g_getenv("NOBAL")) balance(lists, &cloud, clusters);
    number_phases(phases, lists, clusters);
    place_warmups(phases);
    return phases;
}

void phases_free(struct phases *phases)
{
    if (!phases)
        return;
    g_free(phases->items);
    g_free(phases->of_span);
    g_free(phases);
}
