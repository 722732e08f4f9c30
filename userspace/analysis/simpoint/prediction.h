/* How well the weighted points predict the whole run. Errors are fractions. */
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
    double traffic_error; /* the largest of those of loads, stores, bytes read, bytes written and all bytes */
    double mix_error;     /* the differences in all kinds of operation, without sign, over their sum */
    /* Of a .bb file: */
    double profile_error; /* the share of the instructions that are given to the wrong block */
};

/* Reads the points of a .bb file again, which can fail. */
bool predict(const struct phases *phases, struct prediction *prediction, GError **error);
