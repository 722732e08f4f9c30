/*
 * The stream that a thread writes for `record --trace`.
 *
 * A function from --dbmbpf=trace has a third body, which does all that its twin does and also writes a record
 * for each block. A record holds the values of the registers that later addresses depend on and that cannot
 * be worked out. A reader follows the others through the block's instructions as linked: see TRACE_FOLLOWED.
 *
 * A block has a further record from each NOTE_SITE_RECORD on. A function's records are numbered from 0 in
 * that order. Each is a tag, and then 4 or 8 bytes for each of its NOTE_SITE_CAPTURE. Nothing is aligned, and
 * zeros may stand between records.
 *
 * A signal handler's records may come between any two, and the first of them is absolute. A thread that is
 * killed may leave the end of its last record zero.
 */
#pragma once

#include "layout/types.h"

/* A block that is entered only from its function's other blocks, no two of whose successors then share a tag.
 */
#define TRACE_BLOCK_TAGS 240
#define TRACE_TAG_OF_BLOCK(index) (1 + (index) % TRACE_BLOCK_TAGS)
/* The next record of the same block. */
#define TRACE_TAG_FURTHER 0xf1
/* A block with NOTE_SITE_ABSOLUTE, before which no register is known. Its place comes between tag and values.
 */
#define TRACE_TAG_ABSOLUTE 0xf2
#define TRACE_TAG_SYNC 0xf3

/* A place is a record's number, plus the address of its function's first block's twin in the process, plus
 * the module's index in the arena shifted by this. */
#define TRACE_MODULE_SHIFT 48

/*
 * TRACE_FOLLOWED: the instructions whose result a reader must work out, if it knows what they read. All are
 * on registers of 32 or 64 bits: mov from a register or a constant, movsxd from a register, lea, add and sub
 * of a register or a constant, inc, dec, shl by a constant, and xor of a register with itself. It also
 * follows the stack pointer through push and pop, and a call in mid-block leaves that and the callee-saved
 * registers as they were.
 *
 * The registers of a rep instruction, and the three arguments at a length site, are known there. Inline
 * assembly that repeats is followed by a capture of rcx. Other inline assembly may use addresses that cannot
 * be known.
 */

/* What a capture is of: a register in the processor's numbering, or this. It is 0 if the call at that place
 * goes to the function that a length site there is about. Such a call has one for each length site, in their
 * order. */
#define TRACE_OTHER_CALLEE 16
/* Added to a register whose upper half is 0 there, and left out. */
#define TRACE_NARROW 32
#define TRACE_REGISTERS 16
#define TRACE_MAX_CAPTURES 7
#define TRACE_MAX_RECORD (9 + 8 * TRACE_MAX_CAPTURES)

/*
 * A thread's cursor is the end of its last record. It has this bit while it is in a chunk, and is 0 while the
 * thread is not to trace. A record that would end without the bit calls the runtime first.
 */
#define TRACE_CHUNK_BYTES 0x20000
#define TRACE_RING_CHUNKS 32

/* How a third body says what it has pushed: registers by their bits, then the flags, and whether it skipped
 * the red zone. */
#define TRACE_SAVED_FLAGS (1U << TRACE_REGISTERS)
#define TRACE_SAVED_RED_ZONE (2U << TRACE_REGISTERS)

#ifndef __ASSEMBLER__

enum trace_break {
    TRACE_UNBROKEN,
    /* Instructions have run since the last record: */
    TRACE_AFTER_REGION, /* outside the regions that are counted */
    TRACE_AFTER_WINDOW, /* outside a window */
    TRACE_AFTER_LOSS,   /* while the ring was full */
};

/* Starts every chunk, and follows each change of set. The record at `place` comes next, unless a signal
 * handler's do. */
struct trace_sync {
    __u8 tag;
    __u8 trace_break;
    __u16 set;
    __u64 place;
    __u64 time; /* the cycle counter */
    __u64 thread_pointer;
    __u64 registers[TRACE_REGISTERS];
} __attribute__((packed));
LAYOUT_ASSERT_SIZE(struct trace_sync, 156);

/*
 * Chunk N lies at `first_chunk` + (N % TRACE_RING_CHUNKS) * 2 * TRACE_CHUNK_BYTES from this, and ends in
 * zeros. The last two that were begun may still change. When the ring is full a launched process waits, and
 * an attached one leaves a gap.
 */
struct trace_ring {
    __u64 begun;
    __u64 first_chunk;
    __u64 gaps;
    __u64 stalled; /* the runtime's own */
    __u64 padding[4];
    __u64 read; /* the collector's */
};

#endif
