/* The constants that the runtime and the collector share, and that depend on the instruction set. */
#pragma once

#ifdef __x86_64__
#include "layout/x86/constants.h"
#else
#error "layout/ has no folder for this instruction set"
#endif
