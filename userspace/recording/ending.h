/* A recording says only in words why it ended. Those that readers go by are in old files too, so must stay.
 */
#pragma once

#include "recording/records.h"

#define ENDING_TIME_UP "the time was up"
#define ENDING_FULL "the size cap was reached"
#define ENDING_ROTATED "it goes on in the next file"
/* How the command ended follows. */
#define ENDING_COMMAND "the command "

/* What decided a recording's length. */
enum extent {
    EXTENT_RUN,     /* it is of a command, from start to end */
    EXTENT_TIMED,   /* the clock, or a cap on its size */
    EXTENT_STOPPED, /* a signal, or the end of the process: so it may have waited for some job to be done */
};

enum extent ending_extent(const struct recording_info *info);
/* That of a merge. It is one of the two, or a constant. */
const char *ending_blend(const char *a, const char *b);
