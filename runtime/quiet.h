/* What entry.S knows of the runtime's structs. thread.h and transfers.c check each. */
#pragma once

#define MODULE_THREAD_WORD_OFFSET 56
#define MODULE_TRANSFER_TAG 64

/* A thread word that says not to try again. */
#define THREAD_TURNED_AWAY 1

#define THREAD_DEPTH 4
#define THREAD_SLOT 12
#define THREAD_QUIET_BELOW 24
#define THREAD_TRANSFERS 32
#define THREAD_OPEN 72
/* Open regions are tracked while dormant too, for an attach that comes later; deeper ones only when armed. */
#define THREAD_OWN_DEPTH 16

#define OPEN_REGION 0
#define OPEN_FRAME 8
#define OPEN_ORIGIN 16 /* and the set and slot, in one word */
#define OPEN_SIZE_BITS 5

#define ORIGIN_PROBED 1
#define ORIGIN_NAMED_AT_RUN_TIME 2
#define ORIGIN_LENT 4 /* this execution has a loan: see inheritance.c */
#define ORIGIN_SITE_SHIFT 3

/* region_hash() of REGION_NAMED_AT_RUN_TIME. */
#define RUN_TIME_REGION 0x72d4231a3a7698e8

#define TABLE_BUCKETS 64
#define PAIR_KEY 0
#define PAIR_TARGET 8
#define PAIR_COUNTS 16
#define PAIR_LAST_TARGET 32
#define PAIR_NEXT 40
#define PAIR_FIRST_OF_SITE 44

#define OPENMP_STUBS 512
#define OPENMP_STUB_BYTES 16 /* which a struct openmp_work has too */
#define WORK_PARAMETER_COUNT 8
