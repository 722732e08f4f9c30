/*
 * The ELF notes of an annotated module: one NOTE_MODULE from the runtime, and one NOTE_FUNCTION per
 * function from the pass, which the linker keeps or drops with that function.
 *
 * An address is stored as its distance from the field that holds it, so notes need no relocation. Tools
 * such as patchelf move notes after the link, though. So both note sections point to the module's anchor, by
 * which a reader puts them back (elf/moved_notes.c), and the runtime reads no note at all.
 */
#pragma once

#include "layout/types.h"

#define NOTE_OWNER "dbmbpf"
#define NOTE_SECTION ".note.dbmbpf"
/* Most linkers put this before the function notes, so that a reader can often do without those. */
#define NOTE_MODULE_SECTION ".note.dbmbpf.module"
#define NOTE_TWIN_SECTION ".dbmbpf.text"
#define NOTE_COUNTER_SECTION "dbmbpf_counters"
#define NOTE_TWIN_SUFFIX ".dbmbpf"

#define NOTE_MODULE 0x4d
#define NOTE_FUNCTION 0x46
#define NOTE_ANCHOR 0x41 /* one, among the function notes; it holds just the anchor's address */
#define NOTE_ALIGNMENT 4

#define ANCHOR_MAGIC 0xa9c4f06670626d64

#ifndef __ASSEMBLER__

/*
 * A flag that the linker works out for a whole module. It is the bounds of a section to which the runtime
 * gives one byte, and each object that raises the flag another.
 */
struct note_flag {
    __s32 start;
    __s32 end;
};

static inline int note_flag_is_raised(struct note_flag flag)
{
    return (__s64)flag.end + (__s64)sizeof flag.start - flag.start > 1;
}

/* Each __s32 here and in struct note_function is an address, as its distance from the field. */
struct note_module {
    __u32 version;
    __s32 gate;    /* struct control_gate */
    __s32 control; /* struct control_module */
    __s32 counters_start;
    __s32 counters_end;
    __s32 probe_enter;
    __s32 probe_exit;
    __s32 anchor;            /* struct module_anchor; from layout 4 on */
    __u32 has_whole_charges; /* from layout 4 on; the driver sets it in the note: see NOTE_SITE_CHARGE */
    __s32 entries_start;     /* the runtime's entry points: a twin's call of one is not the program's */
    __s32 entries_end;
    /* Layout 3 ends here. */
    struct note_flag has_markers;       /* some function of the module has a marker */
    struct note_flag uses_counter_base; /* the module's own code uses that register */
};
LAYOUT_ASSERT_SIZE(struct note_module, 60);
#define NOTE_MODULE_SIZE_IN_LAYOUT_3 44

/*
 * The anchor lies among the module's code, and is one of its first constructors. So it can be found whatever
 * a tool has done to the notes.
 */
struct module_anchor {
    __u8 code[8]; /* returns at once */
    __u64 magic;
    /* The driver writes these two after the link. They stay 0 if another compiler links. */
    __u64 identity;       /* a hash of all that the file loads; users may choose any build ID, or none */
    __u64 notes_checksum; /* of the module note and the function notes */
    struct note_module module;
    __u32 padding;
};
LAYOUT_ASSERT_SIZE(struct module_anchor, 96);

/*
 * A function note is this header and then, with every number a ULEB128 and every string ending in NUL:
 *
 *   code size, twin size; with NOTE_FUNCTION_TRACE, how much of that is not the third body; symbol name
 *   number of BEGIN markers; for each: region name, file, line
 *   number of counters
 *   number of blocks; for each, in address order:
 *       gap from the end of the block before (or from `code`), size
 *       distance of its twin from the twin of the block before (or from `twin`)
 *       edges << NOTE_BLOCK_FLAG_BITS | flags
 *       for each edge: zigzag(target block - this block) << NOTE_EDGE_TARGET_SHIFT | kind << 1 | counted
 *       with NOTE_BLOCK_HAS_SITES: number of sites; for each: kind, offset of the instruction in the block,
 *           and what its kind adds
 *
 * A block is a run of the program's own instructions that all execute equally often: it ends at a
 * branch, a marker or a call that may not return. It may be empty. The gaps hold alignment and dbmbpf's
 * own code. A block's mix is that of the instructions in its range as linked, with the sites saying
 * what their bytes cannot.
 *
 * Each counted block, counted edge and length site takes the function's next 8-byte counter, in the order
 * above. The rest follows from the flow: a block executes as often as it is entered, and as often as it
 * is left.
 */
struct note_function {
    __u8 version;
    __u8 flags;
    __u8 refusal; /* if not NOTE_COUNTED there is no twin, counter or block, and those two addresses are 0 */
    __u8 reserved;
    __s32 code;
    __s32 twin;
    __s32 counters;
};
LAYOUT_ASSERT_SIZE(struct note_function, 16);

enum note_function_flag {
    NOTE_FUNCTION_FRAME_POINTER = 1, /* accesses through the frame pointer register are to the stack */
    NOTE_FUNCTION_CLOCK = 2,         /* its twin keeps the thread's clock: see layout/clock.h */
    NOTE_FUNCTION_TRACE = 4,         /* a third body follows its twin: see layout/trace.h */
    NOTE_FUNCTION_EARLY = 8,         /* an ifunc resolver may call it; the driver sets this after the link */
    /*
     * It is a fragment of a function, from the translator (userspace/translate/part_notes.h). Others may have
     * the same range of code. The index of each counter is written out: after the block's word, the edge, or
     * the site's offset.
     */
    NOTE_FUNCTION_TRANSLATED = 16,
};

/* Why the pass gave a function no twin. */
enum note_refusal {
    NOTE_COUNTED,
    NOTE_REFUSED_NAKED,
    NOTE_REFUSED_RESOLVER,   /* an ifunc resolver, which runs before the program is set up */
    NOTE_REFUSED_ASM_SYMBOL, /* inline assembly defines a symbol or macro, so it cannot stand twice */
    NOTE_REFUSED_ASM_GOTO,
    NOTE_REFUSED_PATCHED,      /* XRay, -mfentry, -fpatchable-function-entry, stack maps */
    NOTE_REFUSED_CONVENTION,   /* split stacks, return thunks, interrupt handlers, __builtin_longjmp */
    NOTE_REFUSED_OWN_SECTIONS, /* -fbasic-block-sections, -fsplit-machine-functions */
    /* Built with --dbmbpf=notes. Unlike other refused functions it has blocks, for ticks. They have no edges
     * and no length sites, and the distance of their twins is 0. */
    NOTE_REFUSED_NOTES_ONLY,
    NOTE_REFUSAL_COUNT,
};

enum note_block_flag {
    NOTE_BLOCK_COUNTED = 1,
    NOTE_BLOCK_HAS_SITES = 2,
};
#define NOTE_BLOCK_FLAG_BITS 2

/* Only the first two kinds lead to a block. The others join the block with the world outside the twin. */
enum note_edge_kind {
    NOTE_EDGE_FALL,   /* to the next instruction */
    NOTE_EDGE_TAKEN,  /* by a branch or a jump table */
    NOTE_EDGE_EXIT,   /* out: a return, a marker, a computed goto, a call that may not return */
    NOTE_EDGE_CALLED, /* in: the function was called */
    NOTE_EDGE_RESUME, /* in: after a call or marker, at a landing pad, by a computed goto */
    NOTE_EDGE_CROSS,  /* in: crossings from the dormant body less crossings back, so it may be negative */
    NOTE_EDGE_KIND_COUNT,
};
#define NOTE_EDGE_TARGET_SHIFT 4

/* A length site has a counter, to which the twin adds a length that is known only at run time. */
enum note_site_kind {
    NOTE_SITE_STACK,    /* the instruction's explicit memory operand is on the stack, */
    NOTE_SITE_GLOBAL,   /* or in a global or thread-local object, though its address does not show it */
    NOTE_SITE_UNROLLED, /* at the start of a block whose twin counts several executions at once */
    /* An indirect transfer or a return. Adds the distance from the block's twin to the site's patch, and from
     * there to the address that its call of the runtime returns to: see layout/transfers.h. */
    NOTE_SITE_PATCH,
    /* The compiler cannot tell how many instructions this block has. Adds the distance from the block's twin
     * to the end of a 32-bit number, to which the driver adds them after the link, less
     * CLOCK_UNFINISHED_BIAS. */
    NOTE_SITE_CHARGE,
    /* The next three are about a trace (layout/trace.h), and their order in the note matters. */
    NOTE_SITE_ABSOLUTE,
    NOTE_SITE_RECORD,
    NOTE_SITE_CAPTURE,      /* adds what it captures. It and a record may be at the block's end */
    NOTE_SITE_SOURCE_FIRST, /* the next length site's function takes its source before its destination */
    NOTE_SITE_REP,          /* length site: the elements that this rep instruction went through */
    NOTE_SITE_COPY,         /* length site: the bytes that this call asked memcpy or memmove to copy */
    NOTE_SITE_FILL,         /* length site: the bytes that this call asked memset to write */
    /* A gather, a scatter or a masked access. These add how many elements its memory operand has, and follow
     * any site that says where it goes. */
    NOTE_SITE_MASK,      /* length site: the elements that its mask selected */
    NOTE_SITE_FULL_MASK, /* its mask always selects all */
    /* At the start of a prologue that comes before the function's gate, and so runs in the dormant body even
     * while it is counted. */
    NOTE_SITE_BEFORE_GATE,
    NOTE_SITE_KIND_COUNT,
};

static inline int note_site_has_counter(enum note_site_kind kind)
{
    return kind >= NOTE_SITE_REP && kind <= NOTE_SITE_MASK;
}

#define NOTE_MAX_ELEMENTS 64

static inline int note_site_has_mask(enum note_site_kind kind)
{
    return kind == NOTE_SITE_MASK || kind == NOTE_SITE_FULL_MASK;
}

#endif
