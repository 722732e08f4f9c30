/* The runtime's side of layout/clock.h. */
#pragma once

#include "layout/clock.h"
#include "system/linkage.h"

#include <stdbool.h>
#include <stdint.h>

/* Behind SYMBOL_CLOCK. `linked` is the address of the clock_face in its module. */
bool clock_check(struct clock_place place, uintptr_t linked) RUNTIME_PRIVATE(clock_check);
