/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

#include "kernel.h"
#include "maps.h"

/* Does nothing unless the running task is in the recording's scope. */
__hidden int watch_tell_of_current(enum watch_change change);
