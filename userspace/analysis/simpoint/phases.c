#include "analysis/simpoint/phases.h"

#include "analysis/simpoint/kmeans.h"
#include "base/number.h"

#include <stdlib.h>

/* What is known of a cluster, and the interval that stands best for it. */
struct cluster_summary {
    uint32_t intervals;
    uint64_t instructions;
    double typical_length; /* the mean, weighted by length */
    double spread;         /* the weighted mean of the squared distances to the centroid */
    uint32_t point;
    int penalty; /* that of `point` */
};

/*
 * How unfit an interval is to be its cluster's point. From worst to least bad: it is short; it is too early
 * for a whole warm-up; it is further from the centroid than usual; or it is the first or the last, which have
 * a boundary that no marker gives exactly.
 */
static int penalty_of(const struct phases *phases, const struct cluster_summary *summary, uint32_t index,
                      float distance)
{
    const struct run_interval *interval = run_interval_at(phases->run, index);
    bool is_short = (double)interval->instructions < summary->typical_length / 2;
    bool is_unusual = distance > 1.001 * summary->spread;
    bool is_outermost = index == 0 || index + 1 == phases->run->intervals->len;

    return 8 * is_short + 4 * (interval->start < phases->warmup) + 2 * is_unusual + is_outermost;
}

/* In each cluster, takes the interval with the lowest penalty, and of those the nearest to the centroid. */
static struct cluster_summary *choose_points(const struct phases *phases,
                                             const struct weighted_vectors *input,
                                             const struct clusters *clusters)
{
    struct cluster_summary *summaries = g_new0(struct cluster_summary, clusters->count);

    for (uint32_t i = 0; i < input->count; i++) {
        struct cluster_summary *summary = &summaries[clusters->labels[i]];
        uint64_t instructions = run_interval_at(phases->run, i)->instructions;
        double share = input->weights[i] / clusters->weights[clusters->labels[i]];

        summary->intervals++;
        summary->instructions += instructions;
        summary->typical_length += share * (double)instructions;
        summary->spread += share * clusters->distances[i];
        summary->penalty = INT_MAX;
    }
    for (uint32_t i = 0; i < input->count; i++) {
        struct cluster_summary *summary = &summaries[clusters->labels[i]];
        int penalty = penalty_of(phases, summary, i, clusters->distances[i]);

        if (penalty < summary->penalty ||
            (penalty == summary->penalty && clusters->distances[i] < clusters->distances[summary->point])) {
            summary->point = i;
            summary->penalty = penalty;
        }
    }
    return summaries;
}

static int compare_points(const void *left, const void *right)
{
    const struct phase *a = left, *b = right;

    return COMPARE(a->point, b->point);
}

static void number_phases(struct phases *phases, const struct cluster_summary *summaries,
                          const struct clusters *clusters)
{
    g_autofree uint32_t *numbers = g_new(uint32_t, phases->count);

    for (uint32_t c = 0; c < phases->count; c++) {
        const struct cluster_summary *summary = &summaries[c];

        phases->items[c] = (struct phase){
            .point = summary->point, .intervals = summary->intervals, .instructions = summary->instructions};
    }
    qsort(phases->items, phases->count, sizeof *phases->items, compare_points);
    for (uint32_t i = 0; i < phases->count; i++)
        numbers[clusters->labels[phases->items[i].point]] = phases->items[i].number = i;
    for (guint i = 0; i < phases->run->intervals->len; i++)
        phases->of_interval[i] = numbers[clusters->labels[i]];
}

/* No two warm-ups start at the same interval, because gem5 tells its regions apart by their starts. */
static void place_warmups(struct phases *phases)
{
    uint32_t earliest = 0;

    for (struct phase *phase = phases->items; phase < phases->items + phases->count; phase++) {
        uint64_t start = run_interval_at(phases->run, phase->point)->start;

        phase->warmup = phase->point;
        while (phase->warmup > earliest &&
               start - run_interval_at(phases->run, phase->warmup)->start < phases->warmup)
            phase->warmup--;
        earliest = phase->warmup + 1;
    }
}

struct phases *phases_find(const struct projected_run *run, uint32_t max_count, uint64_t warmup)
{
    guint count = run->intervals->len;
    g_autofree double *weights = g_new(double, count);
    g_autoptr(GRand) random = g_rand_new_with_seed(run->seed);
    const struct weighted_vectors input = {&g_array_index(run->projections, struct projected_vector, 0),
                                           weights, count};

    for (guint i = 0; i < count; i++)
        weights[i] = (double)run_interval_at(run, i)->instructions / (double)run->instructions;

    g_autoptr(Clusters) clusters = kmeans(&input, kmeans_choose_k(&input, max_count, random), random);
    struct phases *phases = g_new(struct phases, 1);
    *phases = (struct phases){run, warmup, clusters->count, g_new0(struct phase, clusters->count),
                              g_new(uint32_t, count)};

    g_autofree struct cluster_summary *summaries = choose_points(phases, &input, clusters);
    number_phases(phases, summaries, clusters);
    place_warmups(phases);
    return phases;
}

void phases_free(struct phases *phases)
{
    if (!phases)
        return;
    g_free(phases->items);
    g_free(phases->of_interval);
    g_free(phases);
}
