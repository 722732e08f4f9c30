/* What a recording's ticks say about its counts. */
#pragma once

#include "analysis/table/keyed_list.h"
#include "recording/reader.h"

enum tick_use {
    TICKS_COUNTED, /* the code that they fell in was counted or estimated */
    TICKS_OWN,
    TICKS_KERNEL,
    TICKS_LIBRARY,     /* a file not built with dbmbpf */
    TICKS_UNCOUNTABLE, /* code without a twin in an annotated module */
    TICKS_MISSED,      /* a dormant body, where its twin should have run */
    TICK_USE_COUNT,
};

enum tick_use ticks_use(const struct recording *recording, const struct ticks *ticks);

/* For ticks outside every block: the names to show, and what tells one function from another. */
const char *foreign_function(const struct recording *recording, const struct ticks *ticks);
const char *foreign_file(const struct ticks *ticks);
struct key foreign_key(const struct ticks *ticks);

/* Whether the ticks fell while their thread should have been counted. */
static inline bool ticks_are_covered(const struct ticks *ticks)
{
    return ticks->set ? set_is_counted(ticks->set) : ticks->process->whole;
}

static inline bool ticks_lack_twin(const struct ticks *ticks)
{
    return ticks->block && ticks->module->notes->functions[ticks->block->function].refusal != NOTE_COUNTED;
}

static inline bool ticks_are_retired(const struct recording *recording, const struct ticks *ticks)
{
    return ticks->event && ticks->event == recording->retired;
}
