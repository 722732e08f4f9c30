/*
 * Checks simulation points against the run that they came from: how far the weighted sum of the points is
 * from the true totals. Errors are fractions.
 */
#pragma once

#include "analysis/simpoint/phases.h"

struct predicted_metric {
    enum metric metric;
    uint64_t actual;
    double predicted;
};

struct prediction {
    /* Of a recording: */
    struct predicted_metric metrics[METRIC_COUNT];
    double traffic_error; /* the largest error among loads, stores, bytes read, bytes written and all bytes */
    double mix_error;     /* the absolute errors of all kinds of operation, over the number of operations */
    /* Of a .bb file: */
    double profile_error; /* the share of the instructions that are given to the wrong block */
};

/* For a .bb file this reads the points' lines again, which can fail. */
bool predict(const struct phases *phases, struct prediction *prediction, GError **error);
