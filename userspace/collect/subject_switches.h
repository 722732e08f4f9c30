/* The indirect sites of an attached process: on for `record --cti`, and otherwise off. */
#pragma once

#include "collect/subject.h"

/* An executable cannot be unloaded, so this needs no request. False if it is to be called again. */
bool subject_switch_executable(struct subject *subject, bool is_last);
/*
 * Comes before each answer. The process waits for one before it counts in a module that is not listed yet.
 * False if there have been more changes since, or if it is to be called again.
 */
bool subject_switch_listed(struct subject *subject, const struct gate_list *gates, bool is_last);
