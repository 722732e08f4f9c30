/*
 * Clusters weighted vectors by k-means, and chooses k by the Bayesian information criterion, as SimPoint
 * does.
 */
#pragma once

#include "analysis/simpoint/projection.h"

#include <glib.h>

struct weighted_vectors {
    const struct projected_vector *vectors;
    const double *weights; /* positive, with a sum of 1 */
    uint32_t count;        /* at least 1 */
};

/* No cluster is empty. */
typedef struct clusters {
    uint32_t count;
    struct projected_vector *centroids;
    double *weights;
    uint32_t *labels;  /* for each vector, its cluster */
    float *distances;  /* for each vector, the squared distance to its cluster's centroid */
    double distortion; /* the weighted mean of `distances` */
} Clusters;

/* Returns the best of several tries. It has fewer than k clusters if there are fewer different vectors. */
struct clusters *kmeans(const struct weighted_vectors *input, uint32_t k, GRand *random);
/* The smallest k, up to `max_k`, whose score is nearly the best. */
uint32_t kmeans_choose_k(const struct weighted_vectors *input, uint32_t max_k, GRand *random);
void clusters_free(struct clusters *clusters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Clusters, clusters_free)
