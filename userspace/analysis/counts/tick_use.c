#include "analysis/counts/tick_use.h"

static bool is_before_gate(const struct ticks *ticks)
{
    return ticks->block && block_is_before_gate(ticks->module->notes, ticks->block);
}

/*
 * Code without a twin is estimated if there are samples of retired instructions. A dormant body that has a
 * twin is expected to run between samples, and in exact mode only up to its gate.
 */
static enum tick_use use_of_dormant(const struct recording *recording, const struct ticks *ticks)
{
    if (ticks_lack_twin(ticks))
        return recording->retired ? TICKS_COUNTED : TICKS_UNCOUNTABLE;
    return recording->info.mode == MODE_EXACT && !is_before_gate(ticks) ? TICKS_MISSED : TICKS_COUNTED;
}

enum tick_use ticks_use(const struct recording *recording, const struct ticks *ticks)
{
    switch (ticks->record.place) {
    case TICK_TWIN:
        return TICKS_COUNTED;
    case TICK_DORMANT:
        return use_of_dormant(recording, ticks);
    case TICK_OWN:
        return TICKS_OWN;
    case TICK_KERNEL:
        return TICKS_KERNEL;
    default:
        return ticks->module ? TICKS_UNCOUNTABLE : TICKS_LIBRARY;
    }
}

const char *foreign_function(const struct recording *recording, const struct ticks *ticks)
{
    /*
     * The notes do not say where the blocks of a traced body lie, so its ticks cannot be told from the
     * runtime's.
     */
    if (ticks->record.place == TICK_OWN && recording->info.has_traces)
        return "(traced code and dbmbpf's runtime)";
    if (ticks->record.place != TICK_OTHER)
        return ticks->record.place == TICK_KERNEL ? "(kernel)" : "(dbmbpf's runtime)";
    return *ticks->record.function ? ticks->record.function : "(no symbol)";
}

const char *foreign_file(const struct ticks *ticks)
{
    if (ticks->record.place != TICK_OTHER)
        return "-";
    if (ticks->module)
        return ticks->module->path;
    return *ticks->record.file ? ticks->record.file : "(no file)";
}

struct key foreign_key(const struct ticks *ticks)
{
    if (ticks->record.place != TICK_OTHER)
        return KEY(0, 0, ticks->record.place);

    uintptr_t file = ticks->module ? (uintptr_t)ticks->module : (uintptr_t)ticks->record.file;

    return KEY(file, (uintptr_t)ticks->record.function, ticks->record.address);
}
