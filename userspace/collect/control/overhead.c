#include "collect/control/overhead.h"

#include "base/units.h"

#include <glib.h>

/* What one of each thing in struct usage costs. */
#define ENTRY_NS 30
#define PROBES_NS 2000
#define INTERRUPT_NS 10000
#define OCCURRENCE_NS 300
/* Bursts are planned for the slowest twins, but the reported overhead is estimated for the usual ones. */
#define WORST_TWIN_SLOWDOWN 0.17
#define USUAL_TWIN_SLOWDOWN 0.1

/* Parts of the budget. Bursts get theirs even if nothing is left, or there would be no estimates. */
#define MOST_FOR_TICKS 0.25
#define LEAST_FOR_BURSTS 0.1
/* Bursts never take more of the time than this, however large the budget. */
#define LARGEST_SHARE 0.5

/* Rates mean little before the processes have run for this long. */
#define LEAST_CPU_NS (50 * NS_PER_MS)

double usage_fixed_overhead(const struct usage *usage)
{
    double cost = (double)usage->entries * ENTRY_NS + (double)usage->probes * PROBES_NS +
                  (double)usage->interrupts * INTERRUPT_NS + (double)usage->occurrences * OCCURRENCE_NS;

    /* The CPU time includes the cost. On a fast machine the estimate of the cost may exceed all of it. */
    return cost / MAX(MAX((double)usage->cpu_ns - cost, cost), LEAST_CPU_NS);
}

double usage_overhead(const struct usage *usage, double burst_share)
{
    return usage_fixed_overhead(usage) + (usage->has_twins ? burst_share * USUAL_TWIN_SLOWDOWN : 0);
}

uint32_t budget_tick_hz(double budget, uint32_t usual_hz)
{
    double affordable = budget * MOST_FOR_TICKS * NS_PER_SECOND / INTERRUPT_NS;

    return (uint32_t)CLAMP(affordable, 1, usual_hz) | 1;
}

double budget_burst_share(double budget, const struct usage *usage)
{
    double left = budget * (1 - BUDGET_FOR_GATE_WRITES) - usage_fixed_overhead(usage);

    return MIN(MAX(left, budget * LEAST_FOR_BURSTS) / WORST_TWIN_SLOWDOWN, LARGEST_SHARE);
}
