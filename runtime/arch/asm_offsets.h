/* The offsets and constants that assembly needs of the runtime's structs. The file that defines each struct
 * checks them with a static assertion. */
#pragma once

/* struct runtime_module */
#define MODULE_THREAD_WORD_OFFSET 56
#define MODULE_TRANSFER_TAG 64

/* In a thread word, in place of a pointer: there was no room for this thread's state, so do not try again. */
#define THREAD_REJECTED 1

/* struct runtime_thread */
#define THREAD_DEPTH 4
#define THREAD_SLOT 12
#define THREAD_DORMANT_BELOW 24
#define THREAD_TRANSFERS 32
#define THREAD_OPEN 72
/* The open regions that the struct itself has room for. They are tracked while dormant too, for an attach
 * that comes later. Deeper ones lie in the arena, so only an armed thread tracks those. */
#define THREAD_OWN_DEPTH 16

/* struct open_region */
#define OPEN_REGION 0
#define OPEN_FRAME 8
#define OPEN_ORIGIN 16 /* one 8-byte store here also clears `set` and `slot` */
#define OPEN_SIZE_BITS 5

/* open_region.origin holds these flags, and above them the low bits of its BEGIN's address. */
#define ORIGIN_PROBED 1 /* the BEGIN passed the entry probe, so the END must pass the exit probe */
#define ORIGIN_NAMED_AT_RUN_TIME 2
#define ORIGIN_HAS_INHERITANCE 4 /* the END must close it: see regions/inheritance.h */
#define ORIGIN_ADDRESS_SHIFT 3

/* region_hash() of REGION_NAMED_AT_RUN_TIME. */
#define RUN_TIME_REGION 0x72d4231a3a7698e8

/* struct transfer_table and struct transfer_pair */
#define TABLE_BUCKETS 64
#define PAIR_KEY 0
#define PAIR_TARGET 8
#define PAIR_COUNTS 16
#define PAIR_LAST_TARGET 32
#define PAIR_NEXT 40
#define PAIR_FIRST_OF_SITE 44

/* struct openmp_work. Each has a stub, which is as long as the struct. */
#define OPENMP_STUBS 512
#define OPENMP_STUB_BYTES 16
#define WORK_PARAMETER_COUNT 8
