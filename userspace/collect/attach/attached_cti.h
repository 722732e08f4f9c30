/* The indirect sites of an attached process: on for `record --cti`, and otherwise off. */
#pragma once

#include "collect/attach/attached_process.h"

/* An executable cannot be unloaded, so this needs no request. False if it is to be called again. */
bool attached_switch_executable(struct attached_process *attached, bool is_last);
/*
 * Comes before each answer. The process waits for one before it counts in a module that is not listed yet.
 * False if there have been more changes since, or if it is to be called again.
 */
bool attached_switch_listed(struct attached_process *attached, const struct gate_list *gates, bool is_last);
