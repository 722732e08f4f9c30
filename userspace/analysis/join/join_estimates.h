/*
 * The second pass of a join, for a recording that counted only a sample: adds to the rows an estimate of what
 * ran without being counted, and the error of that estimate.
 */
#pragma once

#include "analysis/join/join_state.h"

/* Fails if a set of counters is malformed. */
bool join_estimates(struct join *join, GError **error);
