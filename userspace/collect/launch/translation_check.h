/*
 * Finds what would keep a command from being translated at all. That must be known before the command starts,
 * since it cannot be run a second time to count only its annotated modules.
 */
#pragma once

#include "base/error.h"

/* `name` is looked up in PATH; it is no failure if there is no such program. The error gives only the cause.
 */
bool translation_check(const char *name, GError **error);
