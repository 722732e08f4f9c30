/* What entry.S knows of the runtime's structs. runtime.h checks each. */
#pragma once

#define MODULE_THREAD_WORD_OFFSET 32

/* A thread word that says not to try again. */
#define THREAD_TURNED_AWAY 1

#define THREAD_BUSY 8
#define THREAD_QUIET_BELOW 16
#define THREAD_DEPTH 24
#define THREAD_OPEN 32
/* Open regions are tracked while dormant too, for an attach that comes later; deeper ones only when armed. */
#define THREAD_OWN_DEPTH 16

#define OPEN_REGION 0
#define OPEN_FRAME 8
#define OPEN_SITE 16
#define OPEN_SET_AND_FLAGS 32
#define OPEN_SIZE 40
