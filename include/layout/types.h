/* What every layout needs, in a form that C, C++ and BPF all compile. */
#pragma once

#ifndef __ASSEMBLER__
#include <linux/types.h>
#endif

#ifdef __cplusplus
#define LAYOUT_ASSERT_SIZE(type, size) static_assert(sizeof(type) == (size), #type " changed size")
#else
#define LAYOUT_ASSERT_SIZE(type, size) _Static_assert(sizeof(type) == (size), #type " changed size")
#endif

/* Covers the note, the control block and the arena, which only make sense together. */
#define LAYOUT_VERSION 4
/* Recordings hold notes, so those of every layout since the first release stay readable. */
#define LAYOUT_OLDEST_NOTE_VERSION 3
