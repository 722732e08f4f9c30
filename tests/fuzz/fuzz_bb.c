/* Fuzzes `simpoint` on a .bb file, plain or gzipped, from reading it to printing its points. */
#include "analysis/simpoint/phase_report.h"
#include "analysis/simpoint/point_notices.h"
#include "analysis/simpoint/project_bb_file.h"
#include "harness.h"
#include "output/simpoint/points.h"

#define MAX_PHASES 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;

    harness_file(data, size);

    g_autoptr(ProjectedRun) run = project_bb_file(harness_path(), 1, &error);
    g_assert(!run != !error);
    if (!run)
        return 0;

    g_autoptr(Phases) phases = phases_find(run, MAX_PHASES, size % 3 * 100);
    struct prediction prediction;
    g_assert(predict(phases, &prediction, NULL));
    g_assert(prediction.profile_error >= 0 && prediction.profile_error <= 1);

    uint64_t instructions = 0;
    for (uint32_t i = 0; i < phases->count; i++) {
        g_assert(phases->of_interval[phases->items[i].point] == i);
        instructions += phases->items[i].instructions;
    }
    g_assert(instructions == run->instructions);

    g_autoptr(Document) document = phase_report(phases, &prediction, true);
    g_free(why_indexes_mislead(phases));
    g_free(points_as_indexes(phases));
    g_free(points_as_weights(phases));
    harness_print(document, (unsigned)size);
    return 0;
}
