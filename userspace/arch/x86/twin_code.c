/*
 * Every instruction of dbmbpf's own that is written here outside a run must be one that
 * runtime/dispatcher/x86/follow.c can follow.
 */
#include "arch/twin_code.h"

#include "arch/x86/mask.h"
#include "layout/x86/dispatch.h"

#include <string.h>

enum {
    RCX = 1,
    R11 = 11
};

#define LOAD 0x8b
#define STORE 0x89
#define CACHE_LINE_BYTES 64
#define PUT(code, ...)                                                                                       \
    g_array_append_vals((code)->bytes, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void put_number(struct twin_code *code, uint32_t number)
{
    g_array_append_vals(code->bytes, &number, sizeof number);
}

static void relocate(struct twin_code *code, uint32_t relocation)
{
    g_array_append_val(code->relocations, relocation);
}

/* The displacement that ends an instruction, and leads to an address in the module. */
static void put_relative(struct twin_code *code, int64_t address)
{
    relocate(code, twin_code_next(code));
    put_number(code, (uint32_t)(address - (twin_code_next(code) + 4)));
}

static void add_run(struct twin_code *code, uint32_t offset, uint32_t address, uint32_t size,
                    enum twin_run_kind kind)
{
    struct twin_run *last =
        code->runs->len ? &g_array_index(code->runs, struct twin_run, code->runs->len - 1) : NULL;
    struct twin_run run = {offset, address, size, kind};

    if (last && kind == RUN_COPY && last->kind == RUN_COPY && last->offset + last->size == offset &&
        last->address + last->size == address)
        last->size += size;
    else
        g_array_append_val(code->runs, run);
}

/* Says that the program is about to run `step` when a thread is at the next instruction. */
static void start_step(struct twin_code *code, const struct step *step)
{
    add_run(code, twin_code_next(code), step->address, 1, RUN_COPY);
}

/* The same for all instructions from `start` on, up to and including the next. */
static void end_prelude(struct twin_code *code, uint32_t start, const struct step *step,
                        enum twin_run_kind kind)
{
    add_run(code, start, step->address, twin_code_next(code) + 1 - start, kind);
}

void twin_note_owner(struct twin_code *code, uint32_t address)
{
    struct twin_run run = {twin_code_next(code), address, 0, RUN_COPY};

    g_array_append_val(code->runs, run);
}

/* ---- Words and counters ---- */

/* Moves between a register and %gs:word. */
static void put_move(struct twin_code *code, uint8_t opcode, uint8_t number, uint32_t word)
{
    PUT(code, 0x65, 0x48 | (number >> 3) << 2, opcode, 0x04 | (number & 7) << 3, 0x25);
    put_number(code, word);
}

static void move_counter(struct twin_code *code, uint8_t opcode, uint8_t number, uint32_t counter)
{
    put_move(code, opcode, number, counter * sizeof(uint64_t));
    relocate(code, (twin_code_next(code) - 4) | RELOCATE_COUNTER);
}

static void put_save(struct twin_code *code)
{
    put_move(code, STORE, R11, WORD_R11);
    put_move(code, STORE, RCX, WORD_RCX);
}

void twin_put_counter(struct twin_code *code, uint32_t counter, struct counter_room room)
{
    uint8_t number = room.free_register == STEP_NO_REGISTER ? R11 : room.free_register;

    if (room.has_flags) {
        move_counter(code, 0xff, 0, counter); /* incq */
        return;
    }
    if (room.free_register == STEP_NO_REGISTER)
        put_move(code, STORE, R11, WORD_R11);
    move_counter(code, LOAD, number, counter);
    PUT(code, 0x48 | (number >> 3) * 5, 0x8d, 0x40 | (number & 7) * 9); /* lea 1(R),R */
    if ((number & 7) == 4)
        PUT(code, 0x24);
    PUT(code, 1);
    move_counter(code, STORE, number, counter);
    if (room.free_register == STEP_NO_REGISTER)
        put_move(code, LOAD, R11, WORD_R11);
}

uint32_t twin_size_of_counter(struct counter_room room)
{
    return room.has_flags ? 9 : room.free_register != STEP_NO_REGISTER ? 23 : 40;
}

float twin_cost_of_counter(struct counter_room room)
{
    return room.has_flags ? 1 : room.free_register != STEP_NO_REGISTER ? 1.6F : 3;
}

uint32_t twin_size_of_step(const struct step *step)
{
    switch (step->length == LENGTH_FIXED && !step->is_rewritten ? step->kind : STEP_HOOK) {
    case STEP_PLAIN:
    case STEP_TRAP:
        return step->size;
    case STEP_BRANCH:
        return 10;
    case STEP_JUMP:
        return 0;
    case STEP_RETURN:
        return 29;
    case STEP_CALL:
        return 21;
    default:
        return 2 * SHORT_JUMP_REACH;
    }
}

/* ---- Jumps ---- */

/* Another processor sees a change to a displacement all at once only if it lies in one cache line. */
static void keep_in_line(struct twin_code *code)
{
    uint32_t place = (twin_code_next(code) + 1) % CACHE_LINE_BYTES;

    if (place <= CACHE_LINE_BYTES - 4)
        return;
    for (; place < CACHE_LINE_BYTES - 1; place++)
        PUT(code, 0x66);
    PUT(code, 0x90);
}

static struct jump_site put_displacement(struct twin_code *code, bool is_short)
{
    if (is_short)
        PUT(code, 0);
    else
        put_number(code, 0);
    return (struct jump_site){twin_code_next(code), is_short};
}

struct jump_site twin_put_jump(struct twin_code *code, bool is_short, bool may_change)
{
    if (may_change)
        keep_in_line(code);
    PUT(code, is_short ? 0xeb : 0xe9);
    return put_displacement(code, is_short);
}

void twin_set_target(struct twin_code *code, struct jump_site site, uint32_t target)
{
    uint32_t displacement = target - site.end;
    size_t size = site.is_short ? 1 : 4;

    g_assert(!site.is_short || (int8_t)displacement == (int32_t)displacement);
    memcpy(code->bytes->data + (site.end - code->start - size), &displacement, size);
}

uint32_t twin_target_field(struct jump_site site)
{
    return site.end - 4;
}

void twin_align(struct twin_code *code, uint32_t alignment)
{
    while (twin_code_next(code) % alignment)
        PUT(code, 0xcc);
}

/* ---- Into and out of the dispatcher ---- */

static void put_vector(struct twin_code *code, uint32_t vector)
{
    PUT(code, 0xff, 0x24, 0x25); /* jmp *absolute */
    put_number(code, DISPATCH_VECTORS + vector * sizeof(uint64_t));
}

static void load_address(struct twin_code *code, uint8_t number, int64_t address)
{
    PUT(code, 0x48 | (number >> 3) << 2, 0x8d, 0x05 | (number & 7) << 3);
    put_relative(code, address);
}

/* Returns the site that is to get the offset at which the twin goes on. */
static struct jump_site put_round_trip(struct twin_code *code, uint32_t vector, uint32_t address)
{
    put_save(code);
    load_address(code, R11, address);
    PUT(code, 0x48, 0x8d, 0x0d); /* lea offset(%rip),%rcx */
    struct jump_site site = put_displacement(code, false);

    put_vector(code, vector);
    return site;
}

static void put_check(struct twin_code *code, uint32_t address, uint32_t vector)
{
    uint32_t landing = twin_code_next(code);

    PUT(code, 0x4a, 0x8d, 0x8c, 0x19);
    relocate(code, twin_code_next(code));
    put_number(code, address - landing + 1);
    PUT(code, 0xe3, 7);
    put_vector(code, vector);
}

static void put_door(struct twin_code *code)
{
    PUT(code, 0x4c, 0x89, 0x1c, 0x24, 0x4c, 0x8b, 0x5c, 0x24, 0xf0);
}

void twin_put_entry(struct twin_code *code, enum twin_entry_kind kind, uint32_t address)
{
    if (kind == ENTRY_CALL) {
        put_door(code);
    } else if (kind == ENTRY_RETURN) {
        put_check(code, address, VECTOR_RETURN);
        PUT(code, 0x41, 0x5b, 0x59);
    } else if (kind == ENTRY_JUMP) {
        put_check(code, address, VECTOR_JUMP);
        put_move(code, LOAD, R11, WORD_R11);
        put_move(code, LOAD, RCX, WORD_RCX);
    }
}

uint32_t twin_size_of_entry(enum twin_entry_kind kind)
{
    static const uint8_t sizes[ENTRY_KIND_COUNT] = {
        [ENTRY_CALL] = DOOR_BYTES, [ENTRY_JUMP] = JUMP_LANDING_BYTES, [ENTRY_RETURN] = RETURN_LANDING_BYTES};

    return sizes[kind];
}

uint32_t twin_entry_start(const struct twin_entry *entry)
{
    return entry->value - twin_size_of_entry(entry->kind);
}

/* It is the displacement of the check's `jrcxz`. */
uint32_t twin_entry_switch(const struct twin_entry *entry)
{
    bool has_check = entry->kind == ENTRY_JUMP || entry->kind == ENTRY_RETURN;

    return has_check && entry->value >= ESCAPE_REASON_COUNT ? twin_entry_start(entry) + 9 : 0;
}

void twin_put_stand_in(struct twin_code *code, enum twin_entry_kind kind, int64_t address)
{
    twin_put_entry(code, kind, 0);
    put_save(code);
    load_address(code, R11, address);
    put_vector(code, kind == ENTRY_CALL ? VECTOR_CALL : VECTOR_DIRECT);
}

/* ---- Ordinary instructions ---- */

static void put_copy(struct twin_code *code, const struct step *step, const uint8_t *bytes)
{
    uint32_t field = twin_code_next(code) + step->relative_at;

    g_array_append_vals(code->bytes, bytes, step->size);
    if (!step->relative_at)
        return;
    relocate(code, field);
    memcpy(code->bytes->data + (field - code->start), &(uint32_t){step->target - twin_code_next(code)}, 4);
}

static void add_rcx(struct twin_code *code)
{
    PUT(code, 0x4d, 0x8d, 0x1c, 0x0b); /* lea (%r11,%rcx),%r11 */
}

/* Ends a change to a counter that is in %r11. */
static void finish_length(struct twin_code *code, uint32_t counter)
{
    move_counter(code, STORE, R11, counter);
    put_move(code, LOAD, R11, WORD_R11);
}

/* Adds all of %rcx first, and afterwards takes off what is left if a comparison can end it early. */
static void put_repeated(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                         uint32_t counter)
{
    uint8_t opcode = bytes[step->size - 1] & 0xfe;

    start_step(code, step);
    put_move(code, STORE, R11, WORD_R11);
    move_counter(code, LOAD, R11, counter);
    add_rcx(code);
    finish_length(code, counter);
    add_run(code, twin_code_next(code), step->address, 1, RUN_REPEATED);
    put_copy(code, step, bytes);
    if (opcode != 0xa6 && opcode != 0xae)
        return;
    put_move(code, STORE, R11, WORD_R11);
    move_counter(code, LOAD, R11, counter);
    PUT(code, 0x48, 0xf7, 0xd1, 0x4d, 0x8d, 0x5c, 0x0b, 1, 0x48, 0xf7, 0xd1); /* %r11 -= %rcx, by two nots */
    finish_length(code, counter);
}

/* Puts a bit for each element into %rcx. A mask register may have more bits than that. */
static void load_mask(struct twin_code *code, struct x86_mask mask)
{
    uint8_t number = (uint8_t)ZydisRegisterGetId(mask.name);
    ZydisRegisterClass class = ZydisRegisterGetClass(mask.name);
    uint8_t operands = 0xc0 | RCX << 3 | (number & 7);

    if (class == ZYDIS_REGCLASS_MASK) /* kmovq, kmovd or kmovw */
        PUT(code, 0xc4, 0xe1, mask.elements > 32 ? 0xfb : mask.elements > 16 ? 0x7b : 0x78, 0x93, operands);
    else if (class == ZYDIS_REGCLASS_MMX) /* pmovmskb */
        PUT(code, 0x0f, 0xd7, operands);
    else if (mask.element_bytes == 1)
        PUT(code, 0x66, 0x40 | number >> 3, 0x0f, 0xd7, operands);
    else /* vmovmskps or vmovmskpd */
        PUT(code, 0xc4, number < 8 ? 0xe1 : 0xc1,
            0x78 | (class == ZYDIS_REGCLASS_YMM) << 2 | (mask.element_bytes == 8), 0x50, operands);
}

/* Both leave the number of elements in %r11. */
static void count_bits(struct twin_code *code, struct x86_mask mask)
{
    if (mask.elements < 16)
        PUT(code, 0x48, 0xc1, 0xe1, 64 - mask.elements); /* shl */
    PUT(code, 0xf3, 0x4c, 0x0f, 0xb8, 0xd9);             /* popcnt %rcx,%r11 */
}

static void count_bits_by_table(struct twin_code *code, struct x86_mask mask)
{
    put_move(code, STORE, RCX, WORD_MASK);
    for (uint32_t byte = 0; byte * 8 < mask.elements; byte++) {
        PUT(code, 0x65, 0x0f, 0xb6, 0x0c, 0x25); /* movzbl %gs:word,%ecx */
        put_number(code, WORD_MASK + byte);
        /* movzbl table(%rcx), to %ecx, or at first to %r11d */
        PUT(code, byte ? 0x40 : 0x44, 0x0f, 0xb6, byte ? 0x89 : 0x99);
        put_number(code, DISPATCH_BIT_COUNTS + 256 * (uint32_t)g_bit_nth_msf(MIN(mask.elements, 8), -1));
        if (byte)
            add_rcx(code);
    }
}

static void put_masked(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                       uint32_t counter, bool has_flags)
{
    uint32_t start = twin_code_next(code);
    struct x86_mask mask;

    x86_find_mask(bytes, step->size, &mask);
    put_save(code);
    end_prelude(code, start, step, RUN_PRELUDE);
    load_mask(code, mask);
    /* Every processor with AVX has popcnt. The older instructions with a mask are too rare to matter. */
    if (has_flags && mask.element_bytes + (ZydisRegisterGetClass(mask.name) == ZYDIS_REGCLASS_MASK) > 1)
        count_bits(code, mask);
    else
        count_bits_by_table(code, mask);
    put_move(code, STORE, R11, WORD_ELEMENTS);
    move_counter(code, LOAD, RCX, counter);
    add_rcx(code);
    put_move(code, LOAD, RCX, WORD_RCX);
    finish_length(code, counter);
    add_run(code, twin_code_next(code), step->address, 1, RUN_MASKED);
    put_copy(code, step, bytes);
}

/* A program's own GS base is always 0, since one that sets it leaves its twins. */
static void put_read_of_base(struct twin_code *code, const struct step *step, const uint8_t *bytes)
{
    ZydisDecodedInstruction info;

    x86_decode_without_operands(bytes, step->size, &info);
    start_step(code, step);
    PUT(code, 0x40 | info.raw.rex.B, 0xb8 | info.raw.modrm.rm, 0, 0, 0, 0);
}

void twin_put_plain(struct twin_code *code, const struct step *step, const uint8_t *bytes, uint32_t counter,
                    bool has_flags)
{
    if (step->is_rewritten) {
        put_read_of_base(code, step, bytes);
    } else if (step->length == LENGTH_REPEATED) {
        put_repeated(code, step, bytes, counter);
    } else if (step->length == LENGTH_MASKED) {
        put_masked(code, step, bytes, counter, has_flags);
    } else {
        add_run(code, twin_code_next(code), step->address, step->size, RUN_COPY);
        put_copy(code, step, bytes);
    }
}

/* ---- Transfers ---- */

struct jump_site twin_put_branch(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                                 bool is_short)
{
    ZydisDecodedInstruction info;

    x86_decode_minimal(bytes, step->size, &info);
    start_step(code, step);
    /* jrcxz and loop have no long form. */
    if (info.opcode >= 0xe0) {
        if (info.address_width == 32)
            PUT(code, 0x67);
        PUT(code, info.opcode, 2, 0xeb, 5);
        return twin_put_jump(code, false, false);
    }
    if (is_short)
        PUT(code, 0x70 | (info.opcode & 15));
    else
        PUT(code, 0x0f, 0x80 | (info.opcode & 15));
    return put_displacement(code, is_short);
}

void twin_note_jump(struct twin_code *code, const struct step *step)
{
    start_step(code, step);
}

/*
 * This store is as deep as any that the call and its return make. So if the stack overflows, it does so here,
 * while the program's state is still whole.
 */
static void store_below_stack(struct twin_code *code)
{
    PUT(code, 0x4c, 0x89, 0x5c, 0x24, 0xe8);
}

struct jump_site twin_put_call(struct twin_code *code, const struct step *step)
{
    start_step(code, step);
    store_below_stack(code);
    load_address(code, R11, step_end(step));
    keep_in_line(code);
    PUT(code, 0xe8);
    return put_displacement(code, false);
}

/* Saves, and turns `jmp *X` or `call *X` into `mov X,%r11`. */
static void load_target(struct twin_code *code, const struct step *step, const uint8_t *bytes)
{
    uint32_t start = twin_code_next(code);
    ZydisDecodedInstruction info;

    x86_decode_without_operands(bytes, step->size, &info);
    put_save(code);
    end_prelude(code, start, step, RUN_PRELUDE);
    if (info.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS)
        PUT(code, 0x64);
    if (info.address_width == 32)
        PUT(code, 0x67);
    PUT(code, 0x4c | info.raw.rex.X << 1 | info.raw.rex.B, LOAD,
        (bytes[info.raw.modrm.offset] & 0xc7) | (R11 & 7) << 3);
    if (step->relative_at)
        put_relative(code, step->target);
    else
        g_array_append_vals(code->bytes, bytes + info.raw.modrm.offset + 1,
                            step->size - info.raw.modrm.offset - 1U);
}

static void put_look_up(struct twin_code *code, uint32_t table)
{
    PUT(code, 0x41, 0x0f, 0xb7, 0xcb, 0x48, 0x8b, 0x0c, 0xcd);
    put_number(code, table);
    PUT(code, 0x49, 0xf7, 0xd3);
}

struct jump_site twin_put_indirect_call(struct twin_code *code, const struct step *step, const uint8_t *bytes)
{
    load_target(code, step, bytes);
    uint32_t start = twin_code_next(code);

    store_below_stack(code);
    end_prelude(code, start, step, RUN_SAVED);
    PUT(code, 0xe8);
    return put_displacement(code, false);
}

void twin_put_indirect_callee(struct twin_code *code, const struct step *step)
{
    load_address(code, RCX, step_end(step));
    PUT(code, 0x48, 0x89, 0x0c, 0x24); /* mov %rcx,(%rsp) */
    put_look_up(code, DISPATCH_JUMPS);
    PUT(code, 0xff, 0xe1);
}

static void count_in_rcx(struct twin_code *code, uint32_t counter)
{
    if (counter != TWIN_NO_COUNTER)
        twin_put_counter(code, counter, (struct counter_room){false, RCX});
}

void twin_put_indirect_jump(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                            uint32_t counter)
{
    load_target(code, step, bytes);
    count_in_rcx(code, counter);
    put_look_up(code, DISPATCH_JUMPS);
    PUT(code, 0xff, 0xe1);
}

/* `ret $N` is so rare that it is not worth keeping paired with its call. It becomes an indirect jump. */
static void put_return_and_drop(struct twin_code *code, const struct step *step, const uint8_t *bytes,
                                uint32_t counter)
{
    uint32_t start = twin_code_next(code);
    uint16_t dropped = 0;

    memcpy(&dropped, bytes + step->size - sizeof dropped, sizeof dropped);
    put_save(code);
    end_prelude(code, start, step, RUN_PRELUDE);
    PUT(code, 0x41, 0x5b, 0x48, 0x8d, 0xa4, 0x24); /* pop %r11; lea N(%rsp),%rsp */
    put_number(code, dropped);
    count_in_rcx(code, counter);
    put_look_up(code, DISPATCH_JUMPS);
    PUT(code, 0xff, 0xe1);
}

void twin_put_return(struct twin_code *code, const struct step *step, const uint8_t *bytes, uint32_t counter)
{
    if (step->is_rewritten) {
        put_return_and_drop(code, step, bytes, counter);
        return;
    }
    start_step(code, step);
    PUT(code, 0x41, 0x53, 0x4c, 0x8b, 0x5c, 0x24, 8, 0x48, 0x89, 0x4c, 0x24, 8);
    count_in_rcx(code, counter);
    put_look_up(code, DISPATCH_RETURNS);
    PUT(code, 0x51, 0xc3);
}

/* ---- Leaving for the kernel or the dispatcher ---- */

/* `syscall` overwrites %rcx anyway, with the address after it. */
void twin_put_system_call(struct twin_code *code, struct twin_code *cold, const struct step *step)
{
    uint32_t start = twin_code_next(code);

    put_move(code, STORE, 0, WORD_NUMBER);
    PUT(code, 0x0f, 0xb7, 0x0c, 0x25); /* movzwl gate,%ecx */
    put_number(code, DISPATCH_GATE);
    PUT(code, 0xe3, 12, 0x0f, 0xb7, 0xc8, 0x0f, 0xb6,
        0x89); /* jrcxz; movzwl %ax,%ecx; movzbl table(%rcx),%ecx */
    put_number(code, DISPATCH_SYSTEM_CALLS);
    PUT(code, 0xe3, 5);
    twin_set_target(code, twin_put_jump(code, false, false), twin_code_next(cold));
    twin_set_target(cold, put_round_trip(cold, VECTOR_SYSTEM_CALL, step->address), twin_code_next(code));
    end_prelude(code, start, step, RUN_PRELUDE);
    PUT(code, 0x0f, 0x05);

    put_move(code, LOAD, RCX, WORD_CHECK);
    PUT(code, 0xe3, 2, 0xeb, 5);
    twin_set_target(code, twin_put_jump(code, false, false), twin_code_next(cold));
    twin_set_target(cold, put_round_trip(cold, VECTOR_CATCH_UP, step_end(step)), twin_code_next(code));
    load_address(code, RCX, step_end(step));
}

void twin_put_hook(struct twin_code *code, const struct step *step)
{
    start_step(code, step);
    struct jump_site site = put_round_trip(code, VECTOR_HOOK + step->hook, step_end(step));

    twin_set_target(code, site, twin_code_next(code));
}
