/* What `dbmbpf simpoint` shows. */
#pragma once

#include "analysis/simpoint/prediction.h"

/* The tables "phases", "prediction" for a recording, and with `for_programs` "summary" and "intervals". The
 * document must not outlive the phases or the prediction. */
struct document *phase_report(const struct phases *phases, const struct prediction *prediction,
                              bool for_programs);
