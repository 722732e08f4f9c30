/* The one note that describes a module as a whole: where the runtime's parts and the counters lie. */
#pragma once

#include "base/error.h"
#include "base/range.h"
#include "layout/note.h"

/* struct note_module, which explains the fields, with each distance turned into an address in the file. */
struct module_note {
    uint64_t address; /* of the note's contents */
    uint32_t version;
    uint32_t has_whole_charges;
    uint64_t gate;
    uint64_t control;
    struct address_range counters;
    uint64_t probe_enter;
    uint64_t probe_exit;
    struct address_range entries;
    /* Layout 3 lacks these, so they are 0 in old recordings. Only a collector needs them. */
    uint64_t anchor;
    uint8_t has_markers;
    uint8_t uses_counter_base;
};

/* `segments`: see elf/note_walk.h. */
bool notes_parse_module(GBytes *segments, struct module_note *module, GError **error);

/* Fails unless `version` is from `oldest` to LAYOUT_VERSION. */
bool note_check_version(uint32_t version, uint32_t oldest, GError **error);
