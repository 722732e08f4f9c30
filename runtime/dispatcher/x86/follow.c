/*
 * A signal may come in the middle of an increment or a return, when registers hold dbmbpf's values. Working
 * out the program's from each such place would take a rule for each. Instead the few instructions that twins
 * use for themselves (userspace/arch/x86/twin_code.c) are interpreted here, up to the next of the program's.
 */
#include "dispatcher/x86/machine.h"

struct own_instruction {
    const uint8_t *next;
    bool is_per_thread; /* it has the GS prefix */
    uint8_t rex;
    /* From the ModRM byte: */
    unsigned number;   /* the register, or the rest of the opcode */
    uintptr_t operand; /* its address, which for a register is in the state */
};

static int64_t take_signed(struct own_instruction *instruction, size_t size)
{
    int32_t value = (*instruction->next ^ 0x80) - 0x80;

    if (size == sizeof value)
        __builtin_memcpy(&value, instruction->next, sizeof value);
    instruction->next += size;
    return size ? value : 0;
}

static void take_operands(struct own_instruction *instruction, struct machine_state *state)
{
    uint8_t modrm = *instruction->next++;
    unsigned mode = modrm >> 6, base = modrm & 7, high_base = (instruction->rex & 1U) << 3;
    bool has_sib = mode != 3 && base == 4;
    uint8_t sib = has_sib ? *instruction->next++ : 0;
    unsigned index = (sib >> 3 & 7) | (instruction->rex & 2U) << 2;

    instruction->number = (modrm >> 3 & 7) | (instruction->rex & 4U) << 1;
    base = has_sib ? sib & 7 : base;
    if (mode == 3) {
        instruction->operand = (uintptr_t)&state->registers[base | high_base];
        return;
    }
    bool has_base = mode != 0 || base != 5;
    uintptr_t address = (uintptr_t)take_signed(instruction, mode == 2 || !has_base ? 4 : mode);

    address += has_base ? state->registers[base | high_base] : has_sib ? 0 : (uintptr_t)instruction->next;
    address += has_sib && index != RSP ? state->registers[index] << (sib >> 6) : 0;
    instruction->operand = address + (instruction->is_per_thread ? _readgsbase_u64() : 0);
}

static void push(struct machine_state *state, uint64_t value)
{
    *(uint64_t *)(state->registers[RSP] -= sizeof value) = value;
}

static uint64_t pop(struct machine_state *state)
{
    return *(const uint64_t *)((state->registers[RSP] += sizeof(uint64_t)) - sizeof(uint64_t));
}

static uint64_t count_ones(uint64_t bits)
{
    uint64_t count = 0;

    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

/* No flags are set, since twins change them only where they are not read. */
static bool follow_with_operands(struct own_instruction *instruction, unsigned opcode,
                                 struct machine_state *state)
{
    take_operands(instruction, state);
    uint64_t *operand = (uint64_t *)instruction->operand, *named = &state->registers[instruction->number];

    state->pc = (uintptr_t)instruction->next;
    if (opcode == 0x89)
        *operand = *named;
    else if (opcode == 0x8b)
        *named = *operand;
    else if (opcode == 0x8d)
        *named = instruction->operand;
    else if (opcode == 0x0fb6)
        *named = *(const uint8_t *)operand;
    else if (opcode == 0x0fb7)
        *named = *(const uint16_t *)operand;
    else if (opcode == 0x0fb8)
        *named = count_ones(*operand);
    else if (opcode == 0xc1)
        *operand <<= *(const uint8_t *)state->pc++;
    else if (opcode == 0xf7)
        *operand = ~*operand;
    else if (opcode == 0xff && instruction->number == 0)
        ++*operand;
    else if (opcode == 0xff)
        state->pc = *operand;
    else
        return false;
    return true;
}

bool machine_follow(struct machine_state *state)
{
    struct own_instruction instruction = {.next = (const uint8_t *)state->pc};
    int64_t distance = 0;

    /* The first only lengthens a nop, and the second is part of popcnt. */
    while (*instruction.next == 0x66 || *instruction.next == 0xf3)
        instruction.next++;
    instruction.is_per_thread = *instruction.next == 0x65;
    instruction.next += instruction.is_per_thread;
    if ((*instruction.next & 0xf0) == 0x40)
        instruction.rex = *instruction.next++;
    unsigned opcode = *instruction.next++;
    unsigned number = (opcode & 7) | (instruction.rex & 1U) << 3;

    if (opcode == 0x0f)
        opcode = 0x0f00 | *instruction.next++;
    if ((opcode & ~7U) == 0x50) {
        push(state, state->registers[number]);
    } else if ((opcode & ~7U) == 0x58) {
        state->registers[number] = pop(state);
    } else if (opcode == 0xc3) {
        instruction.next = (const uint8_t *)pop(state);
    } else if (opcode == 0xe8 || opcode == 0xe9) {
        distance = take_signed(&instruction, 4);
        if (opcode == 0xe8)
            push(state, (uintptr_t)instruction.next);
    } else if (opcode == 0xeb || opcode == 0xe3) {
        distance = take_signed(&instruction, 1);
        distance = opcode == 0xe3 && state->registers[RCX] ? 0 : distance;
    } else if (opcode != 0x90) {
        return follow_with_operands(&instruction, opcode, state);
    }
    state->pc = (uintptr_t)(instruction.next + distance);
    return true;
}

void machine_undo_run(struct machine_state *state, enum twin_run_kind kind)
{
    uint32_t counter;

    if (kind == RUN_SAVED)
        state->registers[R11] = THREAD_WORD(WORD_R11);
    if (kind != RUN_REPEATED && kind != RUN_MASKED)
        return;
    __builtin_memcpy(&counter, (const char *)state->pc - LENGTH_COUNTER_BEFORE, sizeof counter);
    THREAD_WORD(counter) -= kind == RUN_REPEATED ? state->registers[RCX] : THREAD_WORD(WORD_ELEMENTS);
}
