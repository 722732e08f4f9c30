/*
 * Why a recording ended. It stores that only as words (recording_info.ending). Readers go by the words here,
 * which old files have too, so they must not change.
 */
#pragma once

#include "recording/records.h"

#define ENDING_TIME_UP "the time was up"
#define ENDING_FULL "the size cap was reached"
#define ENDING_ROTATED "it goes on in the next file"
/* How the command ended follows. */
#define ENDING_COMMAND "the command "

/* What decided a recording's length. */
enum recording_extent {
    EXTENT_RUN,     /* it covers a command from start to end */
    EXTENT_TIMED,   /* the clock, or a cap on its size */
    EXTENT_STOPPED, /* a signal or the end of the process, so it may cover some job whole */
};

enum recording_extent ending_extent(const struct recording_info *info);
/* The ending of a merge of two recordings. The result is `a`, `b` or a constant. */
const char *ending_blend(const char *a, const char *b);
