/*
 * A module's notes (layout/note.h), parsed and checked. Everything else reads these structures, and never the
 * notes' bytes.
 *
 * Functions are in the order of their addresses, and blocks in the order of their functions. So a block's
 * index in `blocks` is the same for the collector and for a report, and a recording uses it as the block's
 * number.
 *
 * A counter takes 8 bytes. Edges, sites and blocks hold the index of their counter within their function, or
 * NO_COUNTER if they are not counted. All addresses are those in the file.
 */
#pragma once

#include "elf/module_note.h"

#define NO_COUNTER UINT32_MAX
#define NO_BLOCK UINT32_MAX

/* A way from one block to another, or between a block and the world outside its function. */
struct edge {
    uint32_t target; /* a block, numbered within the function; NO_BLOCK if the other end is outside */
    uint32_t counter;
    enum note_edge_kind kind;
};

/* An instruction about which the note says more than its bytes do. */
struct site {
    uint32_t offset; /* from the start of the block's dormant code */
    uint32_t counter;
    enum note_site_kind kind;
    uint8_t captured; /* NOTE_SITE_CAPTURE: a register, or TRACE_OTHER_CALLEE */
    bool is_narrow;   /* NOTE_SITE_CAPTURE: only its low 32 bits are captured */
    uint8_t elements; /* of a masked access */
    /* From the start of the block's twin: */
    uint32_t patch;  /* NOTE_SITE_PATCH: the instruction to patch; NOTE_SITE_CHARGE: the end of the number */
    uint32_t caller; /* NOTE_SITE_PATCH: where the site's call of the runtime returns to */
};

struct block {
    struct address_range code; /* in the dormant body */
    struct address_range twin; /* up to the next block's twin, so it includes the code that counts */
    uint32_t function;
    uint32_t counter;
    uint32_t first_edge;
    uint32_t edge_count;
    uint32_t first_site; /* a block's sites are in the order of their offsets */
    uint32_t site_count;
};

struct marker {
    const char *region;
    const char *file;
    uint64_t hash; /* region_hash() of the name */
    uint32_t line;
    uint32_t function;
};

struct function {
    const char *name;
    struct address_range code;
    struct address_range twin;
    struct address_range third_body; /* the end of `twin`; empty unless it is from --dbmbpf=trace */
    uint64_t code_offset;            /* of its bytes in what image_read_code() returns */
    uint64_t flags_address;          /* where `flags` lies in the note, for the driver to change it */
    uint8_t flags;                   /* enum note_function_flag */
    enum note_refusal refusal;
    bool has_frame_pointer;
    bool has_clock;         /* from --dbmbpf=bbv */
    uint32_t first_counter; /* among the module's counters */
    uint32_t counter_count;
    uint32_t first_block;
    uint32_t block_count;
};

/* A function from --dbmbpf=notes has blocks but no twin: its `twin` and those of its blocks are empty. */
static inline bool function_has_blocks(const struct function *function)
{
    return function->refusal == NOTE_COUNTED || function->refusal == NOTE_REFUSED_NOTES_ONLY;
}

static inline bool function_is_translated(const struct function *function)
{
    return function->flags & NOTE_FUNCTION_TRANSLATED;
}

static inline bool function_has_third_body(const struct function *function)
{
    return function->third_body.end > function->third_body.start;
}

/* The bytes at an address in the function's dormant body. `code` is what image_read_code() returned. */
static inline const uint8_t *function_code_at(const struct function *function, GBytes *code, uint64_t address)
{
    return (const uint8_t *)g_bytes_get_data(code, NULL) + function->code_offset +
           (address - function->code.start);
}

typedef struct notes {
    struct module_note module;
    struct function *functions;
    struct block *blocks;
    struct edge *edges;
    struct site *sites;
    struct marker *markers; /* every BEGIN marker */
    uint32_t *by_counter;   /* the indexes of the functions that have counters, ordered by `first_counter` */
    uint32_t by_counter_count;
    uint32_t function_count;
    uint32_t block_count;
    uint32_t marker_count;
    uint64_t code_size; /* of all functions with blocks */
    GBytes *segments;   /* what was parsed; the strings point into it */
} Notes;

/* Such a block runs in the dormant body even while its thread counts. */
static inline bool block_is_before_gate(const struct notes *notes, const struct block *block)
{
    return block->site_count && notes->sites[block->first_site].kind == NOTE_SITE_BEFORE_GATE;
}

bool block_has_edge(const struct notes *notes, const struct block *block, enum note_edge_kind kind);
bool block_has_site(const struct notes *notes, const struct block *block, enum note_site_kind kind);

/* `segments` (see elf/note_walk.h) are not trusted. The result keeps a reference to them. */
struct notes *notes_parse(GBytes *segments, GError **error);
void notes_free(struct notes *notes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Notes, notes_free)

/* The function whose dormant code holds `address`, or NULL. */
const struct function *notes_find_function(const struct notes *notes, uint64_t address);
/* The same for a block. Translated functions may overlap, and it looks in all of those. */
const struct block *notes_find_block(const struct notes *notes, uint64_t address);
/* Whether any function's dormant code lies in the range, if only in part. */
bool notes_overlap(const struct notes *notes, struct address_range range);

/* How many functions have that `refusal`, which may be NOTE_COUNTED. */
uint32_t notes_count_functions(const struct notes *notes, enum note_refusal refusal);
/* Whether some twin is not from --dbmbpf=bbv, or would keep a wrong clock because no driver linked it. */
bool notes_lack_clock(const struct notes *notes);
