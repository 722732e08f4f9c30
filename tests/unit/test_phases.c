/* The projection and the clustering, on vectors whose answer is known. */
#include "analysis/simpoint/kmeans.h"
#include "fixture.h"

#include <math.h>

#define VECTORS 600

static struct projected_vector vectors[VECTORS];
static double weights[VECTORS];
static const struct weighted_vectors input = {vectors, weights, VECTORS};

/* Vector i is in group i % groups. Each group runs a block of its own, and each vector some random others. */
static void scatter(uint32_t groups, float noise, GRand *random)
{
    for (uint32_t i = 0; i < VECTORS; i++) {
        vectors[i] = (struct projected_vector){0};
        weights[i] = 1.0 / VECTORS;
        projection_add(&vectors[i], 1, i % groups, 1);
        for (int j = 0; j < 20; j++)
            projection_add(&vectors[i], 1, g_rand_int(random), noise);
    }
}

static void projections_keep_distances(void **state G_GNUC_UNUSED)
{
    double sum = 0;

    for (uint64_t id = 0; id < 1000; id++) {
        struct projected_vector a = {0}, b = {0};

        projection_add(&a, 7, id, 1);
        projection_add(&b, 7, id + (UINT64_C(1) << 32), 1);
        assert_true(projection_distance(&a, &b) > 0);
        sum += projection_distance(&a, &b) / DIMENSIONS;
    }
    /* The squared distance is 2, and the mean of 1000 has a standard deviation of 0.011. */
    assert_true(fabs(sum / 1000 - 2) < 0.06);
}

static void groups_are_found(void **state G_GNUC_UNUSED)
{
    for (uint32_t groups = 1; groups <= 12; groups++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(groups);

        scatter(groups, groups % 2 ? 0.01F : 0, random);
        assert_int_equal(kmeans_choose_k(&input, 30, random), groups);

        g_autoptr(Clusters) clusters = kmeans(&input, groups, random);
        assert_int_equal(clusters->count, groups);
        for (uint32_t i = 0; i < VECTORS; i++)
            assert_int_equal(clusters->labels[i], clusters->labels[i % groups]);
    }
}

static void no_cluster_is_empty(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    scatter(3, 0, random);

    g_autoptr(Clusters) clusters = kmeans(&input, 10, random);
    assert_int_equal(clusters->count, 3);
    for (uint32_t c = 0; c < 3; c++)
        assert_true(fabs(clusters->weights[c] - 1.0 / 3) < 1e-9);
}

static void centroids_follow_weights(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const struct projected_vector two[] = {{{0}}, {{4}}};
    g_autoptr(Clusters) clusters =
        kmeans(&(struct weighted_vectors){two, (double[]){0.75, 0.25}, 2}, 1, random);

    assert_true(clusters->centroids[0].at[0] == 1);
    assert_true(clusters->distortion == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(projections_keep_distances),
        cmocka_unit_test(groups_are_found),
        cmocka_unit_test(no_cluster_is_empty),
        cmocka_unit_test(centroids_follow_weights),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
