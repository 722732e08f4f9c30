/* Factors between units of time. */
#pragma once

#include <stdint.h>

#define NS_PER_US 1000
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND (1000 * NS_PER_MS)
