/* When a recording goes on in a new file, and when it has used up its room on the disk. */
#pragma once

#include "recording/records.h"

struct rotation {
    uint64_t period_ns; /* 0: there is only one file */
    uint64_t max_size;  /* of all files; 0: no cap */

    /* Where the current file begins in the whole recording: */
    uint64_t start_ns;
    double earlier_bursts_ns;
    /* What it takes on the disk: */
    uint64_t first_size; /* when it first had counts, or 0 */
    uint64_t size;
    uint64_t growth; /* from the commit before, unless that brought a module */
};

/* Turns what is said about the whole recording into what is true of the current file. */
struct recording_info rotation_describe(const struct rotation *rotation, const struct recording_info *whole);

/* After each commit of counts. */
void rotation_note_size(struct rotation *rotation, uint64_t size, bool has_new_module);
/* What the current file must be left, so that it can also be finished. */
uint64_t rotation_room_needed(const struct rotation *rotation);
bool rotation_is_full(const struct rotation *rotation);

bool rotation_is_due(const struct rotation *rotation, const struct recording_info *whole);
void rotation_advance(struct rotation *rotation, const struct recording_info *whole);
