#include "analysis/simpoint/prediction.h"

#include <math.h>

static const enum metric traffic[] = {METRIC_LOADS, METRIC_STORES, METRIC_READ_BYTES, METRIC_WRITTEN_BYTES,
                                      METRIC_BYTES};
static const enum metric mix[] = {
    METRIC_INTEGER_OPS, METRIC_FLOAT_OPS,     METRIC_VECTOR_OPS, METRIC_CONVERSION_OPS, METRIC_COND,
    METRIC_JUMP,        METRIC_INDIRECT_JUMP, METRIC_CALL,       METRIC_INDIRECT_CALL,  METRIC_RETURN};

static double error_of(const struct prediction *prediction, const enum metric *metrics, size_t count)
{
    double wrong = 0, all = 0;

    for (size_t i = 0; i < count; i++) {
        const struct predicted_metric *one = &prediction->metrics[metrics[i]];

        wrong += fabs(one->predicted - (double)one->actual);
        all += (double)one->actual;
    }
    return all > 0 ? wrong / all : 0;
}

static void predict_metrics(const struct phases *phases, struct prediction *prediction)
{
    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        double sum = 0;

        for (const struct phase *phase = phases->items; phase < phases->items + phases->count; phase++)
            sum += phase_multiplier(phases, phase) *
                   (double)run_detail_at(phases->run, phase->point)->metrics[metric];
        prediction->metrics[metric] = (struct predicted_metric){metric, phases->run->metrics[metric], sum};
    }
    for (size_t i = 0; i < G_N_ELEMENTS(traffic); i++)
        prediction->traffic_error = fmax(prediction->traffic_error, error_of(prediction, &traffic[i], 1));
    prediction->mix_error = error_of(prediction, mix, G_N_ELEMENTS(mix));
}

/*
 * Adds a point's vector, times its multiplier, to `predicted`. That has a double for each block, and its key
 * is the address of the block's total in the run's profile.
 */
static bool add_point(const struct phases *phases, const struct phase *phase, GHashTable *predicted,
                      GError **error)
{
    const struct projected_run *run = phases->run;
    const struct run_interval *interval = run_interval_at(run, phase->point);

    if (!bb_reader_seek(run->reader, interval->offset, error))
        return false;

    const struct bb_line *line = bb_reader_next(run->reader, NULL);
    if (!line || line->instructions != interval->instructions)
        return fail(error, DBMBPF_ERROR_DAMAGED, "the .bb file changed while it was read; try again");
    for (size_t i = 0; i < line->pair_count; i++) {
        void *total = g_hash_table_lookup(run->profile, GSIZE_TO_POINTER(line->pairs[i].id));
        double *sum = g_hash_table_lookup(predicted, total);

        if (!sum)
            g_hash_table_insert(predicted, total, sum = g_new0(double, 1));
        *sum += phase_multiplier(phases, phase) * (double)line->pairs[i].instructions;
    }
    return true;
}

/*
 * The predicted and the true profile have the same sum, so the error is the sum of the overestimates alone.
 */
static bool predict_profile(const struct phases *phases, struct prediction *prediction, GError **error)
{
    g_autoptr(GHashTable) predicted = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    GHashTableIter iterator;
    void *total, *sum;
    uint64_t excess = 0; /* in fixed point, so that the sum does not depend on the hash table's order */

    for (uint32_t i = 0; i < phases->count; i++) {
        if (!add_point(phases, &phases->items[i], predicted, error))
            return false;
    }
    g_hash_table_iter_init(&iterator, predicted);
    while (g_hash_table_iter_next(&iterator, &total, &sum)) {
        double over = *(double *)sum - (total ? (double)*(uint64_t *)total : 0);

        excess += (uint64_t)(fmax(over, 0) / (double)phases->run->instructions * 0x1p52);
    }
    prediction->profile_error = (double)excess * 0x1p-52;
    return true;
}

bool predict(const struct phases *phases, struct prediction *prediction, GError **error)
{
    *prediction = (struct prediction){0};
    if (!phases->run->recording)
        return predict_profile(phases, prediction, error);
    predict_metrics(phases, prediction);
    return true;
}
