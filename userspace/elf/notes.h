/*
 * A module's notes (layout/note.h), parsed and checked. Functions are in the order of their addresses and
 * blocks follow their functions, so a block's index in `blocks` is its number for collector and report alike.
 */
#pragma once

#include "base/error.h"
#include "base/range.h"
#include "layout/note.h"

#include <stdint.h>

#define NO_SLOT UINT32_MAX
#define NO_BLOCK UINT32_MAX

/* struct note_module with its fields as addresses. */
struct module_note {
    uint64_t address; /* its own */
    uint32_t version;
    uint32_t has_whole_charges;
    uint64_t gate;
    uint64_t control;
    struct address_range counters;
    uint64_t probe_enter;
    uint64_t probe_exit;
    struct address_range entries;
    /* Only a collector needs these, so they are left 0 for layout 3. */
    uint64_t anchor;
    uint8_t has_markers;
    uint8_t uses_counter_base;
};

/* Slots are numbered within their function. */
struct edge {
    uint32_t target; /* numbered within the function; NO_BLOCK if the other end is outside */
    uint32_t slot;
    enum note_edge_kind kind;
};

struct site {
    uint32_t offset;
    uint32_t slot;
    enum note_site_kind kind;
    uint8_t captured; /* NOTE_SITE_CAPTURE, like the next */
    bool is_narrow;
    uint8_t elements; /* of a masked access */
    /* From the start of the block's twin: */
    uint32_t patch;  /* NOTE_SITE_PATCH: the switch; NOTE_SITE_CHARGE: the end of the number */
    uint32_t caller; /* NOTE_SITE_PATCH: where the runtime returns to */
};

struct block {
    struct address_range code;
    struct address_range twin; /* up to the next block's twin, so with the code that counts */
    uint32_t function;
    uint32_t slot;
    uint32_t first_edge;
    uint32_t edge_count;
    uint32_t first_site; /* they are in the order of their offsets */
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
    uint64_t flags_address;          /* in its note */
    uint8_t flags;
    enum note_refusal refusal;
    bool has_frame_pointer;
    bool has_clock;      /* from --dbmbpf=bbv */
    uint32_t first_slot; /* among the module's counters */
    uint32_t slot_count;
    uint32_t first_block;
    uint32_t block_count;
};

/* One that is not NOTE_COUNTED has no twin, though: its `twin` and those of its blocks are empty. */
static inline bool function_has_blocks(const struct function *function)
{
    return function->refusal == NOTE_COUNTED || function->refusal == NOTE_REFUSED_NOTES_ONLY;
}

typedef struct notes {
    struct module_note module;
    struct function *functions;
    struct block *blocks;
    struct edge *edges;
    struct site *sites;
    struct marker *markers; /* every BEGIN */
    uint32_t *by_slot;      /* the functions that have slots, in the order of those */
    uint32_t by_slot_count;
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

/* Adds a PT_NOTE segment to the bytes that the parsers take, which is also how a recording holds notes. */
void notes_append_segment(GByteArray *segments, uint64_t address, uint64_t alignment, GBytes *contents);

struct notes *notes_parse(GBytes *segments, GError **error);
void notes_free(struct notes *notes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Notes, notes_free)

/* The function whose dormant code holds `address`, or NULL. */
const struct function *notes_find_function(const struct notes *notes, uint64_t address);

/* Parses only the module note. */
bool notes_parse_module(GBytes *segments, struct module_note *module, GError **error);
/* The GNU build ID in hexadecimal, for g_free(), or NULL. */
char *notes_find_build_id(GBytes *segments);
/* Whether some twin is not from --dbmbpf=bbv, or would keep a wrong clock because no driver linked it. */
bool notes_lack_clock(const struct notes *notes);

/* Why a function has no twin, and what to do about it. */
const char *refusal_reason(enum note_refusal refusal);
const char *refusal_remedy(enum note_refusal refusal);
