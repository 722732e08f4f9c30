#include "analysis/simpoint/phases.h"

#include "analysis/simpoint/kmeans.h"
#include "base/number.h"

#include <stdlib.h>

/* What is known of a cluster, and the span that stands best for it. */
struct election {
    uint32_t intervals;
    uint64_t instructions;
    double typical_length; /* the mean, weighted by length */
    double spread;         /* the mean distance */
    uint32_t winner;
    int flaws; /* the winner's */
};

/* The worst counts most. The first and the last span have a boundary that no marker gives exactly. */
static int count_flaws(const struct phases *phases, const struct election *election, uint32_t index,
                       float distance)
{
    const struct run_interval *span = run_interval_at(phases->run, index);
    bool is_short = (double)span->instructions < election->typical_length / 2;
    bool is_unusual = distance > 1.001 * election->spread;
    bool is_outermost = index == 0 || index + 1 == phases->run->intervals->len;

    return 8 * is_short + 4 * (span->start < phases->warmup) + 2 * is_unusual + is_outermost;
}

/* Of the spans with the fewest flaws, the nearest to the centre wins. */
static struct election *elect(const struct phases *phases, const struct cloud *cloud,
                              const struct clusters *clusters)
{
    struct election *elections = g_new0(struct election, clusters->count);

    for (uint32_t i = 0; i < cloud->count; i++) {
        struct election *election = &elections[clusters->labels[i]];
        uint64_t instructions = run_interval_at(phases->run, i)->instructions;
        double share = cloud->weights[i] / clusters->weights[clusters->labels[i]];

        election->intervals++;
        election->instructions += instructions;
        election->typical_length += share * (double)instructions;
        election->spread += share * clusters->distances[i];
        election->flaws = INT_MAX;
    }
    for (uint32_t i = 0; i < cloud->count; i++) {
        struct election *election = &elections[clusters->labels[i]];
        int flaws = count_flaws(phases, election, i, clusters->distances[i]);

        if (flaws < election->flaws ||
            (flaws == election->flaws && clusters->distances[i] < clusters->distances[election->winner])) {
            election->winner = i;
            election->flaws = flaws;
        }
    }
    return elections;
}

static int compare_points(const void *left, const void *right)
{
    const struct phase *a = left, *b = right;

    return COMPARE(a->point, b->point);
}

static void number_phases(struct phases *phases, const struct election *elections,
                          const struct clusters *clusters)
{
    g_autofree uint32_t *numbers = g_new(uint32_t, phases->count);

    for (uint32_t c = 0; c < phases->count; c++) {
        const struct election *election = &elections[c];

        phases->items[c] = (struct phase){.point = election->winner,
                                          .intervals = election->intervals,
                                          .instructions = election->instructions};
    }
    qsort(phases->items, phases->count, sizeof *phases->items, compare_points);
    for (uint32_t i = 0; i < phases->count; i++)
        numbers[clusters->labels[phases->items[i].point]] = phases->items[i].number = i;
    for (guint i = 0; i < phases->run->intervals->len; i++)
        phases->of_interval[i] = numbers[clusters->labels[i]];
}

/* No two start together, because gem5 tells its regions apart by their starts. */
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
    const struct cloud cloud = {&g_array_index(run->projections, struct projected_vector, 0), weights, count};

    for (guint i = 0; i < count; i++)
        weights[i] = (double)run_interval_at(run, i)->instructions / (double)run->instructions;

    g_autoptr(Clusters) clusters = kmeans(&cloud, kmeans_choose_k(&cloud, max_count, random), random);
    struct phases *phases = g_new(struct phases, 1);
    *phases = (struct phases){run, warmup, clusters->count, g_new0(struct phase, clusters->count),
                              g_new(uint32_t, count)};

    g_autofree struct election *elections = elect(phases, &cloud, clusters);
    number_phases(phases, elections, clusters);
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
