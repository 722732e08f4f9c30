#include "analysis/simpoint/kmeans.h"

#include "base/progress.h"

#include <math.h>

#define TRIES 5
#define DRAWS_PER_CENTRE 4
#define ROUNDS 100
#define ROUNDS_WHILE_CHOOSING 8
#define LEAST_GAIN 1e-4 /* of the distortion, for another round to follow */
/* The smallest k is taken whose score is this far from the worst score to the best. */
#define SCORE_SHARE 0.9
/* Points that differ by less than this part of their length count as alike. */
#define RESOLUTION 0.005

void clusters_free(struct clusters *clusters)
{
    if (!clusters)
        return;
    g_free(clusters->centres);
    g_free(clusters->weights);
    g_free(clusters->labels);
    g_free(clusters->distances);
    g_free(clusters);
}

/* Moves each centre to the mean of its points, and drops those that have none. */
static void move_centres(struct clusters *clusters, const struct cloud *cloud)
{
    g_autofree double *sums = g_new0(double, (size_t)clusters->count *DIMENSIONS);
    g_autofree double *weights = g_new0(double, clusters->count);
    g_autofree uint32_t *renamed = g_new0(uint32_t, clusters->count);
    uint32_t kept = 0;

    for (uint32_t i = 0; i < cloud->count; i++) {
        double *sum = &sums[clusters->labels[i] * DIMENSIONS], weight = cloud->weights[i];

        weights[clusters->labels[i]] += weight;
        for (int d = 0; d < DIMENSIONS; d++)
            sum[d] += weight * cloud->points[i].at[d];
    }
    for (uint32_t c = 0; c < clusters->count; c++) {
        if (weights[c] == 0)
            continue;
        for (int d = 0; d < DIMENSIONS; d++)
            clusters->centres[kept].at[d] = (float)(sums[c * DIMENSIONS + d] / weights[c]);
        clusters->weights[kept] = weights[c];
        renamed[c] = kept++;
    }
    clusters->count = kept;
    clusters->distortion = 0;
    for (uint32_t i = 0; i < cloud->count; i++) {
        clusters->labels[i] = renamed[clusters->labels[i]];
        clusters->distances[i] =
            projection_distance(&cloud->points[i], &clusters->centres[clusters->labels[i]]);
        clusters->distortion += cloud->weights[i] * clusters->distances[i];
    }
}

/* A centre that is twice as far from a point's own centre as the point is cannot be nearer to it. */
static void move_points(struct clusters *clusters, const struct cloud *cloud)
{
    size_t k = clusters->count;
    g_autofree float *gaps = g_new(float, k *k);

    for (size_t i = 0; i < k * k; i++)
        gaps[i] = projection_distance(&clusters->centres[i / k], &clusters->centres[i % k]);
    for (uint32_t i = 0; i < cloud->count; i++) {
        const float *gap = &gaps[clusters->labels[i] * k];
        float reach = 4 * clusters->distances[i];

        for (uint32_t c = 0; c < k; c++) {
            float distance =
                gap[c] < reach ? projection_distance(&cloud->points[i], &clusters->centres[c]) : INFINITY;

            if (distance < clusters->distances[i]) {
                clusters->distances[i] = distance;
                clusters->labels[i] = c;
            }
        }
    }
}

static void settle(struct clusters *clusters, const struct cloud *cloud, int rounds)
{
    move_centres(clusters, cloud);
    for (double before = INFINITY; rounds-- && clusters->distortion < before * (1 - LEAST_GAIN);) {
        before = clusters->distortion;
        move_points(clusters, cloud);
        move_centres(clusters, cloud);
    }
}

/* One cluster, with room for k. */
static struct clusters *clusters_new(const struct cloud *cloud, uint32_t k)
{
    struct clusters *clusters = g_new(struct clusters, 1);

    *clusters = (struct clusters){
        .count = 1,
        .centres = g_new0(struct projected_vector, k),
        .weights = g_new0(double, k),
        .labels = g_new0(uint32_t, cloud->count),
        .distances = g_new0(float, cloud->count),
    };
    move_centres(clusters, cloud);
    return clusters;
}

/* A point, with a chance that follows its part in the distortion. */
static const struct projected_vector *draw(const struct clusters *clusters, const struct cloud *cloud,
                                           GRand *random)
{
    double left = g_rand_double(random) * clusters->distortion;
    uint32_t i = 0;

    while (i + 1 < cloud->count && (left -= cloud->weights[i] * clusters->distances[i]) >= 0)
        i++;
    return &cloud->points[i];
}

/* Greedy k-means++: of a few points drawn, the one that lowers the distortion most becomes a centre. */
static void add_centre(struct clusters *clusters, const struct cloud *cloud, GRand *random)
{
    struct projected_vector *centre = &clusters->centres[clusters->count];
    double least = INFINITY;

    for (int round = 0; round < DRAWS_PER_CENTRE; round++) {
        const struct projected_vector *drawn = draw(clusters, cloud, random);
        double distortion = 0;

        for (uint32_t i = 0; i < cloud->count; i++) {
            float distance = projection_distance(&cloud->points[i], drawn);

            distortion += cloud->weights[i] * MIN(distance, clusters->distances[i]);
        }
        if (distortion < least) {
            least = distortion;
            *centre = *drawn;
        }
    }
    for (uint32_t i = 0; i < cloud->count; i++) {
        float distance = projection_distance(&cloud->points[i], centre);

        if (distance < clusters->distances[i]) {
            clusters->distances[i] = distance;
            clusters->labels[i] = clusters->count;
        }
    }
    clusters->distortion = least;
    clusters->count++;
}

struct clusters *kmeans(const struct cloud *cloud, uint32_t k, GRand *random)
{
    struct clusters *best = NULL;

    for (int attempt = 0; attempt < TRIES; attempt++) {
        struct clusters *clusters = clusters_new(cloud, k);

        /* The first centre is the mean, which can lose all its points and be dropped. */
        for (int pass = 0; pass < 2 && (pass == 0 || clusters->count < k); pass++) {
            while (clusters->count < k)
                add_centre(clusters, cloud, random);
            settle(clusters, cloud, ROUNDS);
        }
        if (best && best->distortion <= clusters->distortion) {
            clusters_free(clusters);
        } else {
            clusters_free(best);
            best = clusters;
        }
    }
    return best;
}

/* Of round Gaussians with one variance, without the terms that do not depend on k. */
static double score(const struct clusters *clusters, const struct cloud *cloud, double noise)
{
    double likelihood = -DIMENSIONS / 2.0 * log(clusters->distortion + noise);

    for (uint32_t c = 0; c < clusters->count; c++)
        likelihood += clusters->weights[c] * log(clusters->weights[c]);
    return cloud->count * likelihood - clusters->count * (DIMENSIONS + 1) / 2.0 * log(cloud->count);
}

/* Each k starts from the clusters of the one before, so a few rounds settle it. */
uint32_t kmeans_choose_k(const struct cloud *cloud, uint32_t max_k, GRand *random)
{
    uint32_t most = MIN(max_k, cloud->count), k = 1;
    g_autoptr(Clusters) clusters = clusters_new(cloud, most);
    g_autofree double *scores = g_new0(double, most + 1);
    double length =
        projection_distance(&clusters->centres[0], &(struct projected_vector){0}) + clusters->distortion;
    double noise = RESOLUTION * RESOLUTION * length + G_MINFLOAT;
    double best = scores[1] = score(clusters, cloud, noise), worst = best;
    g_auto(Progress) progress = progress_begin("finding phases", most - 1);

    for (uint32_t tried = 2; tried <= most; tried++) {
        add_centre(clusters, cloud, random);
        settle(clusters, cloud, ROUNDS_WHILE_CHOOSING);
        scores[tried] = score(clusters, cloud, noise);
        best = MAX(best, scores[tried]);
        worst = MIN(worst, scores[tried]);
        progress_step(&progress);
    }
    while (scores[k] < best - (1 - SCORE_SHARE) * (best - worst))
        k++;
    return k;
}
