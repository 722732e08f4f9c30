/*
 * A copy of a twin that processes map and run (layout/translation.h). They may be running it while it is
 * brought up to date, so new code is complete before anything leads to it.
 */
#pragma once

#include "translate/twin.h"

struct view {
    struct twin *twin;
    int64_t distance;
    uint32_t counters_offset;
    int fd;
    uint8_t *bytes;
    uint32_t copied[TWIN_TABLE_COUNT]; /* the rows of each table that it has */
};

/* Whether the twin's code works at this distance from its module. */
bool view_is_in_reach(const struct twin *twin, int64_t distance);
struct view *view_new(struct twin *twin, int64_t distance, uint32_t counters_offset, GError **error);
void view_free(struct view *view);

void view_update(struct view *view);
/* Sends every thread in the view to the dispatcher at its next return or indirect jump, for good. */
void view_close(struct view *view);
