/*
 * The first pass of a join: adds to the rows what the counters counted, unscaled. That is all there is in an
 * exact recording.
 */
#pragma once

#include "analysis/join/join_state.h"

/* Fails if a set of counters is malformed. */
bool join_counts(struct join *join, GError **error);
