/* What the translator needs to know about one instruction. Addresses are as in layout/translation.h. */
#pragma once

#include "layout/translation.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STEP_MAX_BYTES 15
#define STEP_NO_REGISTER 0xff
/* So many bytes before a function show whether it is a hook: see step_find_hook(). */
#define STEP_HOOK_TAG_BYTES 8

enum step_kind {
    STEP_PLAIN,
    STEP_BRANCH, /* conditional */
    STEP_JUMP,
    STEP_INDIRECT_JUMP,
    STEP_RETURN,
    STEP_TRAP, /* always raises a signal */
    /* These leave the function, and may come back to the next instruction. */
    STEP_CALL,
    STEP_INDIRECT_CALL,
    STEP_SYSTEM_CALL,
    STEP_HOOK, /* a call that the dispatcher serves in place of an annotated module's runtime */
};

/* What it does to a group of flags. */
enum step_flags {
    STEP_KEEPS_FLAGS,
    STEP_READS_FLAGS,
    STEP_SETS_FLAGS,
};

/* Whether its bytes of memory are known only at run time. */
enum step_length {
    LENGTH_FIXED,
    LENGTH_REPEATED,
    LENGTH_MASKED,
    LENGTH_FULL_MASK, /* it has a mask, which does not change what it reads */
};

struct step {
    int64_t target; /* of a direct transfer, or of an operand that is relative to the instruction */
    uint32_t address;
    uint8_t size;
    uint8_t kind;
    uint8_t flags;         /* for those that a counter's increment overwrites */
    uint8_t other_flags;   /* for those that an increment keeps, and other arithmetic does not */
    uint8_t free_register; /* one that it overwrites unread and without any chance of a fault */
    uint8_t length;
    uint8_t elements;    /* of a masked operand */
    uint8_t hook;        /* for STEP_HOOK */
    uint8_t relative_at; /* where such an operand's displacement starts, or 0 */
    bool is_padding;
    bool is_rewritten; /* it needs other code than most steps of its kind */
    bool sets_frame_pointer;
};

static inline bool step_may_come_back(const struct step *step)
{
    return step->kind >= STEP_CALL;
}

static inline bool step_looks_up_target(const struct step *step)
{
    return step->kind == STEP_INDIRECT_JUMP || step->kind == STEP_RETURN;
}

static inline uint32_t step_end(const struct step *step)
{
    return step->address + step->size;
}

/* Returns why the instruction cannot be translated, or ESCAPE_NONE. */
enum escape_reason step_decode(const uint8_t *bytes, size_t size, uint32_t address, struct step *step);
/* Makes a STEP_HOOK of a call, if the bytes before its target say so. */
void step_find_hook(struct step *call, const uint8_t tag[STEP_HOOK_TAG_BYTES]);
