/*
 * For `doctor`: goes through the start of a recording with the code that `record` runs, and records nothing.
 * That finds obstacles which the table of capabilities does not foresee.
 */
#pragma once

#include "base/error.h"

bool dry_run_of_launch(GError **error);
bool dry_run_of_attach(GError **error);
