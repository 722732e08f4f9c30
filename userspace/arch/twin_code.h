/*
 * Writes the machine code of a translated twin. layout/x86/dispatch.h shows what it looks like.
 *
 * The code is written as if the twin lay at the module's address 0, and the module's counters at the counter
 * base. Relocations say which 32-bit numbers a view must correct for that. An *offset* is a place in the
 * twin.
 */
#pragma once

#include "arch/twin_step.h"

#include <glib.h>

/* A relocation is the offset of a number from which the view's distance is to be subtracted. With this bit,
 * the offset of the module's counters is to be added instead. */
#define RELOCATE_COUNTER 0x80000000U
/* A view must lie this near to its module's segments. Its code then reaches so much further. */
#define TWIN_REACH 0x7f000000L
#define TWIN_SPARE_REACH 0x800000L

#define TWIN_NO_COUNTER UINT32_MAX

/* One stretch of a twin, to which code is appended. */
struct twin_code {
    uint32_t start; /* its offset */
    GArray *bytes;
    GArray *relocations; /* uint32_t */
    GArray *runs;        /* struct twin_run; NULL if none of the program's instructions go here */
};

/* A jump or call whose target is set later. */
struct jump_site {
    uint32_t end; /* the offset after it */
    bool is_short;
};

/* What a counter's increment may overwrite where it stands. With neither, it saves a register. */
struct counter_room {
    bool has_flags;
    uint8_t free_register;
};

static inline uint32_t twin_code_next(const struct twin_code *code)
{
    return code->start + code->bytes->len;
}

/* ---- Sizes and costs ---- */

/* How far a short jump reaches in either direction. */
#define SHORT_JUMP_REACH 120
/* The most bytes that these come to. For a step that is rare or large, any number above that reach. */
uint32_t twin_size_of_step(const struct step *step);
uint32_t twin_size_of_counter(struct counter_room room);
uint32_t twin_size_of_entry(enum twin_entry_kind kind);
#define TWIN_SIZE_OF_JUMP 9
/* In units of a plain increment's time. */
float twin_cost_of_counter(struct counter_room room);

/* ---- dbmbpf's own code ---- */

void twin_put_counter(struct twin_code *code, uint32_t counter, struct counter_room room);
/* `may_change`: the target may be changed while the code runs. */
struct jump_site twin_put_jump(struct twin_code *code, bool is_short, bool may_change);
void twin_set_target(struct twin_code *code, struct jump_site site, uint32_t target);
/* The 4 bytes that twin_set_target() writes for a jump that may change start at this offset. */
uint32_t twin_target_field(struct jump_site site);
/* Says that ticks in the code that follows are to be charged to the instruction at this address. */
void twin_note_owner(struct twin_code *code, uint32_t address);
/* Fills up to a multiple of `alignment` with code that never runs. */
void twin_align(struct twin_code *code, uint32_t alignment);

/* What an entry of this kind needs before its `value`, and where that starts. */
void twin_put_entry(struct twin_code *code, enum twin_entry_kind kind, uint32_t address);
uint32_t twin_entry_start(const struct twin_entry *entry);
/* The offset of a byte which, once it is 0, sends all who use the entry to the dispatcher. 0 if there is
 * none. */
uint32_t twin_entry_switch(const struct twin_entry *entry);
/* Stands in for an ENTRY_DIRECT or ENTRY_CALL that does not exist yet, and goes to the dispatcher. */
void twin_put_stand_in(struct twin_code *code, enum twin_entry_kind kind, int64_t address);

/* ---- The program's instructions. `bytes` are those of the step. ---- */

/* A STEP_PLAIN or STEP_TRAP. `counter` is for its length, if that is counted. `has_flags`: all arithmetic
 * flags may be overwritten. */
void twin_put_plain(struct twin_code *code, const struct step *step, const uint8_t *bytes, uint32_t counter,
                    bool has_flags);
struct jump_site twin_put_branch(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                                 bool is_short);
/* A STEP_JUMP has no code of its own. Call this before the twin_put_jump() that stands for it. */
void twin_note_jump(struct twin_code *code, const struct step *step);
/* The target is to be the start of an ENTRY_CALL. */
struct jump_site twin_put_call(struct twin_code *code, const struct step *step);
/* The target is to be what twin_put_indirect_callee() writes. */
struct jump_site twin_put_indirect_call(struct twin_code *code, const struct step *step,
                                        const uint8_t *bytes);
void twin_put_indirect_callee(struct twin_code *code, const struct step *step);
/* These two save a register anyway, so they can increment a counter as cheaply as with a free one. */
void twin_put_indirect_jump(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                            uint32_t counter);
void twin_put_return(struct twin_code *code, const struct step *step, const uint8_t *bytes, uint32_t counter);
/* Both go on after their own code when they come back. Rarely used code goes to `cold`. */
void twin_put_system_call(struct twin_code *code, struct twin_code *cold, const struct step *step);
void twin_put_hook(struct twin_code *code, const struct step *step);
