#include "analysis/simpoint/kmeans.h"

#include "base/progress.h"

#include <math.h>

#define TRIES 5
#define DRAWS_PER_CENTROID 4
#define ROUNDS 100
#define ROUNDS_WHILE_CHOOSING 8
#define LEAST_GAIN 1e-4 /* the share by which the distortion must fall for another round to follow */
/* A k is good enough if its score is this far along the way from the worst score to the best. */
#define SCORE_SHARE 0.9
/* Vectors that differ by less than this share of their length count as the same. */
#define RESOLUTION 0.005

void clusters_free(struct clusters *clusters)
{
    if (!clusters)
        return;
    g_free(clusters->centroids);
    g_free(clusters->weights);
    g_free(clusters->labels);
    g_free(clusters->distances);
    g_free(clusters);
}

/* Moves each centroid to the mean of its vectors, drops those that have none, and updates the distances. */
static void move_centroids(struct clusters *clusters, const struct weighted_vectors *input)
{
    g_autofree double *sums = g_new0(double, (size_t)clusters->count *DIMENSIONS);
    g_autofree double *weights = g_new0(double, clusters->count);
    g_autofree uint32_t *renamed = g_new0(uint32_t, clusters->count);
    uint32_t kept = 0;

    for (uint32_t i = 0; i < input->count; i++) {
        double *sum = &sums[clusters->labels[i] * DIMENSIONS], weight = input->weights[i];

        weights[clusters->labels[i]] += weight;
        for (int d = 0; d < DIMENSIONS; d++)
            sum[d] += weight * input->vectors[i].at[d];
    }
    for (uint32_t c = 0; c < clusters->count; c++) {
        if (weights[c] == 0)
            continue;
        for (int d = 0; d < DIMENSIONS; d++)
            clusters->centroids[kept].at[d] = (float)(sums[c * DIMENSIONS + d] / weights[c]);
        clusters->weights[kept] = weights[c];
        renamed[c] = kept++;
    }
    clusters->count = kept;
    clusters->distortion = 0;
    for (uint32_t i = 0; i < input->count; i++) {
        clusters->labels[i] = renamed[clusters->labels[i]];
        clusters->distances[i] =
            projection_distance(&input->vectors[i], &clusters->centroids[clusters->labels[i]]);
        clusters->distortion += input->weights[i] * clusters->distances[i];
    }
}

/*
 * Gives each vector to its nearest centroid. By the triangle inequality, a centroid that is twice as far from
 * the vector's own centroid as the vector is cannot be nearer. In squared distances, that is four times.
 */
static void assign_vectors(struct clusters *clusters, const struct weighted_vectors *input)
{
    size_t k = clusters->count;
    g_autofree float *gaps = g_new(float, k *k);

    for (size_t i = 0; i < k * k; i++)
        gaps[i] = projection_distance(&clusters->centroids[i / k], &clusters->centroids[i % k]);
    for (uint32_t i = 0; i < input->count; i++) {
        const float *gap = &gaps[clusters->labels[i] * k];
        float reach = 4 * clusters->distances[i];

        for (uint32_t c = 0; c < k; c++) {
            float distance =
                gap[c] < reach ? projection_distance(&input->vectors[i], &clusters->centroids[c]) : INFINITY;

            if (distance < clusters->distances[i]) {
                clusters->distances[i] = distance;
                clusters->labels[i] = c;
            }
        }
    }
}

/* Lloyd's algorithm, for at most so many rounds. */
static void refine(struct clusters *clusters, const struct weighted_vectors *input, int rounds)
{
    move_centroids(clusters, input);
    for (double before = INFINITY; rounds-- && clusters->distortion < before * (1 - LEAST_GAIN);) {
        before = clusters->distortion;
        assign_vectors(clusters, input);
        move_centroids(clusters, input);
    }
}

/* One cluster, with room for k. */
static struct clusters *clusters_new(const struct weighted_vectors *input, uint32_t k)
{
    struct clusters *clusters = g_new(struct clusters, 1);

    *clusters = (struct clusters){
        .count = 1,
        .centroids = g_new0(struct projected_vector, k),
        .weights = g_new0(double, k),
        .labels = g_new0(uint32_t, input->count),
        .distances = g_new0(float, input->count),
    };
    move_centroids(clusters, input);
    return clusters;
}

/* Picks a vector at random, with a chance in proportion to its share of the distortion. */
static const struct projected_vector *draw(const struct clusters *clusters,
                                           const struct weighted_vectors *input, GRand *random)
{
    double left = g_rand_double(random) * clusters->distortion;
    uint32_t i = 0;

    while (i + 1 < input->count && (left -= input->weights[i] * clusters->distances[i]) >= 0)
        i++;
    return &input->vectors[i];
}

/*
 * Greedy k-means++: of a few vectors that are drawn, the one that lowers the distortion most becomes a
 * centroid.
 */
static void add_centroid(struct clusters *clusters, const struct weighted_vectors *input, GRand *random)
{
    struct projected_vector *centroid = &clusters->centroids[clusters->count];
    double least = INFINITY;

    for (int round = 0; round < DRAWS_PER_CENTROID; round++) {
        const struct projected_vector *drawn = draw(clusters, input, random);
        double distortion = 0;

        for (uint32_t i = 0; i < input->count; i++) {
            float distance = projection_distance(&input->vectors[i], drawn);

            distortion += input->weights[i] * MIN(distance, clusters->distances[i]);
        }
        if (distortion < least) {
            least = distortion;
            *centroid = *drawn;
        }
    }
    for (uint32_t i = 0; i < input->count; i++) {
        float distance = projection_distance(&input->vectors[i], centroid);

        if (distance < clusters->distances[i]) {
            clusters->distances[i] = distance;
            clusters->labels[i] = clusters->count;
        }
    }
    clusters->distortion = least;
    clusters->count++;
}

struct clusters *kmeans(const struct weighted_vectors *input, uint32_t k, GRand *random)
{
    struct clusters *best = NULL;

    for (int attempt = 0; attempt < TRIES; attempt++) {
        struct clusters *clusters = clusters_new(input, k);

        /*
         * The first centroid is the mean, which may lose all its vectors and be dropped. A second pass
         * replaces it.
         */
        for (int pass = 0; pass < 2 && (pass == 0 || clusters->count < k); pass++) {
            while (clusters->count < k)
                add_centroid(clusters, input, random);
            refine(clusters, input, ROUNDS);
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

/*
 * The Bayesian information criterion for spherical Gaussians with one variance, without the terms that do not
 * depend on k. `noise` keeps it finite when the clusters fit perfectly.
 */
static double score(const struct clusters *clusters, const struct weighted_vectors *input, double noise)
{
    double likelihood = -DIMENSIONS / 2.0 * log(clusters->distortion + noise);

    for (uint32_t c = 0; c < clusters->count; c++)
        likelihood += clusters->weights[c] * log(clusters->weights[c]);
    return input->count * likelihood - clusters->count * (DIMENSIONS + 1) / 2.0 * log(input->count);
}

/* Each k starts from the clusters of the one before, so a few rounds are enough. */
uint32_t kmeans_choose_k(const struct weighted_vectors *input, uint32_t max_k, GRand *random)
{
    uint32_t most = MIN(max_k, input->count), k = 1;
    g_autoptr(Clusters) clusters = clusters_new(input, most);
    g_autofree double *scores = g_new0(double, most + 1);
    double length =
        projection_distance(&clusters->centroids[0], &(struct projected_vector){0}) + clusters->distortion;
    double noise = RESOLUTION * RESOLUTION * length + G_MINFLOAT;
    double best = scores[1] = score(clusters, input, noise), worst = best;
    g_auto(Progress) progress = progress_begin("finding phases", most - 1);

    for (uint32_t tried = 2; tried <= most; tried++) {
        add_centroid(clusters, input, random);
        refine(clusters, input, ROUNDS_WHILE_CHOOSING);
        scores[tried] = score(clusters, input, noise);
        best = MAX(best, scores[tried]);
        worst = MIN(worst, scores[tried]);
        progress_step(&progress);
    }
    while (scores[k] < best - (1 - SCORE_SHARE) * (best - worst))
        k++;
    return k;
}
