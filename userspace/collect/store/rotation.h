/*
 * Decides when a recording goes on in a new file, and when it has reached --max-size. It only calculates, and
 * touches no file.
 */
#pragma once

#include "recording/records.h"

struct rotation {
    uint64_t period_ns; /* 0 if there is only one file */
    uint64_t max_size;  /* of all files together; 0 for no limit */

    /* Where the current file begins in the whole recording: */
    uint64_t start_ns;
    double earlier_bursts_ns; /* the time in bursts until then */
    /* The current file's size in bytes: */
    uint64_t first_size; /* at its first commit of counts; 0 until then */
    uint64_t size;
    uint64_t growth; /* in the latest commit that brought no module, as a forecast of the next */
};

/* Turns the description of the whole recording into that of the current file. */
struct recording_info rotation_describe(const struct rotation *rotation, const struct recording_info *whole);

/* Call after each commit of counts. */
void rotation_note_size(struct rotation *rotation, uint64_t size, bool has_new_module);
/* The size that the current file may reach by the time that it can be finished. */
uint64_t rotation_room_needed(const struct rotation *rotation);
/* Whether the recording must end. With rotation, that is only if a new file is too large from its start. */
bool rotation_is_full(const struct rotation *rotation);

/* A file ends after its period, or earlier if its size calls for that. */
bool rotation_is_due(const struct rotation *rotation, const struct recording_info *whole);
/* Begins the next file, at the present end of the whole recording. */
void rotation_advance(struct rotation *rotation, const struct recording_info *whole);
