/* The document that `dbmbpf simpoint` prints. */
#pragma once

#include "analysis/simpoint/prediction.h"

/*
 * It has the table "phases", and for a recording "prediction". `for_programs` adds "summary", "intervals" and
 * all metrics. The document must not outlive the phases or the prediction.
 */
struct document *phase_report(const struct phases *phases, const struct prediction *prediction,
                              bool for_programs);
