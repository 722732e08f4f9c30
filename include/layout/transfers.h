/*
 * Where indirect jumps, indirect calls and returns go, for `record --cti`.
 *
 * Any test of whether they are wanted would slow every other recording. So each such site in a twin has a
 * call of the runtime that nothing reaches, and a patch: an instruction whose opcode the collector changes to
 * reach that call (layout/x86/cti_patches.h). That is one byte, and the program does the same with either
 * value, so a thread may be running there.
 *
 * The collector turns a module's patches on before it lets the module run, and off when it leaves.
 */
#pragma once

#include "layout/types.h"

#define TRANSFER_BUCKET_BITS 14
#define TRANSFER_SITE_BUCKET_BITS 12
#define TRANSFER_MAX_PAIRS 262144
#define TRANSFER_HASH_FACTOR 0x9e3779b97f4a7c15

#ifndef __ASSEMBLER__

/* One site, target and set. A site may have several for the same target, which add up. */
struct transfer_pair {
    __u64 key;    /* the runtime's own */
    __u64 target; /* as the twin had it, so perhaps in a twin */
    /* The times that the site had last gone elsewhere, and here. Both are 0 until the rest is written. */
    __u64 counts[2];
    /* The runtime's own. */
    __u64 last_target;
    __u32 next;
    __u32 first_of_site;
    __u32 next_site;

    __s32 site;       /* from the module's struct control_module to where the site's call returns */
    __u32 generation; /* arena_header.code_generation when the pair was first seen */
    __u16 module;     /* in the arena's table */
    __u16 set;
};
LAYOUT_ASSERT_SIZE(struct transfer_pair, 64);

/* One thread's. */
struct transfer_table {
    struct transfer_pair none; /* the runtime's links are offsets, and lead here from the end of a chain */
    __u32 buckets[1 << TRANSFER_BUCKET_BITS]; /* the runtime's own, as is `site_buckets` */
    __u32 site_buckets[1 << TRANSFER_SITE_BUCKET_BITS];
    __u64 pair_count; /* may pass the end */
    __u64 padding[7];
    struct transfer_pair pairs[TRANSFER_MAX_PAIRS];
};

#endif
