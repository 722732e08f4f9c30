/*
 * Sorts ticks by whether the code that they fell in was counted. Ticks see all code, and counters see only
 * twins, so ticks tell how much of the CPU time a report's counts leave out.
 *
 * Code that lies outside every block of the notes is called *foreign*: plain libraries, the kernel and
 * dbmbpf's runtime. It can have time, but never counts.
 */
#pragma once

#include "analysis/table/keyed_list.h"
#include "recording/reader.h"

enum tick_use {
    TICKS_COUNTED, /* the code that they fell in was counted or estimated */
    TICKS_OWN,     /* dbmbpf's runtime and probes */
    TICKS_KERNEL,
    TICKS_LIBRARY,     /* a file not built with dbmbpf */
    TICKS_UNCOUNTABLE, /* code without a twin in an annotated module */
    TICKS_MISSED,      /* a dormant body, where its twin should have run */
    TICK_USE_COUNT,
};

enum tick_use ticks_use(const struct recording *recording, const struct ticks *ticks);

/* For ticks in foreign code: the names to show, and a key that is the same for all ticks in one function. */
const char *foreign_function(const struct recording *recording, const struct ticks *ticks);
const char *foreign_file(const struct ticks *ticks);
struct key foreign_key(const struct ticks *ticks);

/*
 * Whether the ticks fell where their thread was meant to be counted: in a region, or anywhere in a process
 * that was counted whole.
 */
static inline bool ticks_are_covered(const struct ticks *ticks)
{
    return ticks->set ? set_is_counted(ticks->set) : ticks->process->whole;
}

static inline bool ticks_lack_twin(const struct ticks *ticks)
{
    return ticks->block && ticks->module->notes->functions[ticks->block->function].refusal != NOTE_COUNTED;
}

/* Whether they are samples of retired instructions. */
static inline bool ticks_are_retired(const struct recording *recording, const struct ticks *ticks)
{
    return ticks->event && ticks->event == recording->retired;
}
