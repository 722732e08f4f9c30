/* What entry.S knows of the runtime's structs. thread.h checks each. */
#pragma once

#define MODULE_THREAD_WORD_OFFSET 32

/* A thread word that says not to try again. */
#define THREAD_TURNED_AWAY 1

#define THREAD_QUIET_BELOW 16
#define THREAD_DEPTH 24
#define THREAD_OPEN 64
/* Open regions are tracked while dormant too, for an attach that comes later; deeper ones only when armed. */
#define THREAD_OWN_DEPTH 16

#define OPEN_REGION 0
#define OPEN_FRAME 8
#define OPEN_ORIGIN 16 /* and the set and slot, in one word */
#define OPEN_SIZE_BITS 5

#define ORIGIN_PROBED 1
#define ORIGIN_NAMED_AT_RUN_TIME 2
#define ORIGIN_SITE_SHIFT 2

/* region_hash() of REGION_NAMED_AT_RUN_TIME. */
#define RUN_TIME_REGION 0x72d4231a3a7698e8
