/* Weighted k-means, with k chosen by the Bayesian information criterion. */
#pragma once

#include "analysis/simpoint/projection.h"

#include <glib.h>

struct cloud {
    const struct projected_vector *points;
    const double *weights; /* positive, and 1 in all */
    uint32_t count;        /* at least 1 */
};

/* No cluster is empty. */
typedef struct clusters {
    uint32_t count;
    struct projected_vector *centres;
    double *weights;
    uint32_t *labels;  /* of each point: its cluster, */
    float *distances;  /* and the squared distance to that centre */
    double distortion; /* the weighted mean of those */
} Clusters;

/* The tightest of several tries. There are fewer than k if there are fewer different points. */
struct clusters *kmeans(const struct cloud *cloud, uint32_t k, GRand *random);
uint32_t kmeans_choose_k(const struct cloud *cloud, uint32_t max_k, GRand *random);
void clusters_free(struct clusters *clusters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Clusters, clusters_free)
