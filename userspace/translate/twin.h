/*
 * All that has been translated of one module: its twin's code, and what is needed to extend that, to enter
 * it, and to explain its counters.
 *
 * A twin grows by *fragments*. A fragment is what can be reached of one function from the address at which a
 * program first entered it. Mostly that is the whole function. Each instruction is in at most one fragment.
 *
 * The tables only grow. So a view (view.h) catches up by copying their ends, and the cache (cache.h) is no
 * more than a copy of them.
 */
#pragma once

#include "arch/twin_code.h"
#include "elf/code_segment.h"

#define EDGE_ABSENT UINT32_MAX
#define EDGE_LEAVES (UINT32_MAX - 1)

/* Blocks and counters are numbered within their fragment. */
struct twin_edge {
    uint32_t target; /* a block, EDGE_ABSENT or EDGE_LEAVES */
    uint32_t counter;
};

static inline bool edge_has_block(uint32_t target)
{
    return target < EDGE_LEAVES;
}

enum block_arrival {
    ARRIVES_NEVER, /* only from other blocks of the fragment */
    ARRIVES_BY_CALL,
    ARRIVES_OTHERWISE, /* after a call, or by an indirect jump */
};

struct twin_block {
    uint32_t start;
    uint32_t end;
    uint32_t counter;
    uint32_t counter_address; /* its increment comes just before the instruction here, or at the end */
    uint32_t arrival;         /* an enum block_arrival: its edge from outside the fragment */
    uint32_t arrival_counter;
    struct twin_edge fall; /* also the way out of a block that ends in a call, a return or an indirect jump */
    struct twin_edge taken;
};

/* An instruction whose length is not LENGTH_FIXED. */
struct twin_site {
    uint32_t address;
    uint32_t counter;
    uint16_t length;
    uint16_t elements;
};

struct twin_fragment {
    uint32_t function_start;
    uint32_t function_end;
    uint32_t has_frame_pointer;
    /* Its part of the tables: */
    uint32_t first_block;
    uint32_t block_count;
    uint32_t first_site;
    uint32_t site_count;
    uint32_t first_run;
    uint32_t run_count;
    uint32_t first_counter;
    uint32_t counter_count;
};

/*
 * A way into and out of a fragment that was not foreseen, such as the place where a signal came. It is two
 * more edges of the fragment's graph, each with a counter of its own, so the other counters still suffice.
 */
struct twin_crossing {
    uint32_t fragment;
    uint32_t address;
    uint32_t counter; /* for the way in, numbered within the module; the next is for the way out */
};

/* A direct jump or call that goes to a stand-in until its entry exists. */
struct twin_link {
    uint32_t address;
    uint32_t kind;
    uint32_t site_end;
    uint32_t stand_in;
    uint32_t next; /* the one before it for the same entry, numbered from 1; or 0 */
};

enum twin_table {
    TWIN_HOT_CODE,
    TWIN_COLD_CODE,
    TWIN_RELOCATIONS,
    TWIN_RUNS,
    TWIN_ENTRIES,
    TWIN_PATCHES, /* the offsets of 32-bit fields of code that changed after they were written */
    TWIN_LINKS,
    TWIN_FRAGMENTS,
    TWIN_BLOCKS,
    TWIN_SITES,
    TWIN_CROSSINGS,
    TWIN_TABLE_COUNT,
};

typedef struct twin {
    const struct code_segment *segment;
    struct twin_shape shape;
    GArray *tables[TWIN_TABLE_COUNT];
    struct twin_code hot; /* these two append to the tables */
    struct twin_code cold;
    uint32_t counter_count;
    bool is_full; /* the tables have outgrown the shape, and must not be used */
    /* Made from the tables when something is first added: */
    struct twin_index *index;
} Twin;

#define TWIN_ROW(twin, table, type, index) (&g_array_index((twin)->tables[table], type, index))

/* The segment must outlast the twin. */
struct twin *twin_new(const struct code_segment *segment);
void twin_free(struct twin *twin);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Twin, twin_free)

/* Sets `is_full` if a table no longer fits into a view. */
void twin_check_room(struct twin *twin);

/* Decodes one instruction of the module. */
enum escape_reason twin_decode(const struct twin *twin, int64_t address, struct step *step);
/* Whether the code from this address on sets the flags before it can read them. If in doubt, they say no. The
 * first is only about the flags that a counter's increment overwrites. */
bool twin_ignores_flags(const struct twin *twin, int64_t address);
bool twin_ignores_all_flags(const struct twin *twin, int64_t address);

/* ---- Looking things up ---- */

/* The result lasts until the next entry is added. */
const struct twin_entry *twin_get_entry(struct twin *twin, uint32_t address, enum twin_entry_kind kind);
void twin_add_entry(struct twin *twin, uint32_t address, enum twin_entry_kind kind, uint32_t value);
/* The last link that waits for this entry, or NULL. */
const struct twin_link *twin_get_link(struct twin *twin, uint32_t address, enum twin_entry_kind kind);
void twin_add_link(struct twin *twin, struct twin_link link);
/* Call once a fragment and its blocks are in the tables. */
void twin_note_fragment(struct twin *twin);
/* The block that has an instruction which starts at this address, or NULL. `fragment` gets its number. */
const struct twin_block *twin_find_block(struct twin *twin, uint32_t address, uint32_t *fragment);
