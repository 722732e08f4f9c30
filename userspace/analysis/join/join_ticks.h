/*
 * The last pass of a join: adds to the rows what the ticks say. Ticks of the clock give CPU time, and ticks
 * of other perf events give those events' counts. Ticks of retired instructions also give estimated counts
 * for code that has blocks but no twin.
 */
#pragma once

#include "analysis/join/join_state.h"

void join_ticks(struct join *join);
