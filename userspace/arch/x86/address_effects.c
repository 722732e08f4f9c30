/* Implements arch/address_effects.h for x86-64. */
#include "arch/address_effects.h"

#include "arch/x86/decoder.h"

/* The numbers by which instructions encode the registers, and which traces use too. */
enum {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11
};

#define CALLER_SAVED                                                                                         \
    (1U << RAX | 1U << RCX | 1U << RDX | 1U << RSI | 1U << RDI | 1U << R8 | 1U << R9 | 1U << R10 | 1U << R11)

const struct register_roles register_roles = {RSP, RCX, {RDI, RSI, RDX}};

/* The variable for a register: the number of the 64-bit integer register that it is a part of. */
static uint8_t number_of(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    if (name == ZYDIS_REGISTER_NONE)
        return VARIABLE_ZERO;
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? (uint8_t)ZydisRegisterGetId(whole)
                                                                : VARIABLE_UNKNOWN;
}

/* Only those of 32 or 64 bits: a write to a smaller one keeps the rest of the register. */
static bool is_integer_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32 &&
           number_of(operand->reg.value) < TRACE_REGISTERS;
}

static struct formula formula_of_memory(const struct x86_decoded *decoded, const ZydisDecodedOperand *operand,
                                        uint64_t address)
{
    bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;

    return (struct formula){
        .base = is_relative ? VARIABLE_BIAS : number_of(operand->mem.base),
        .index = number_of(operand->mem.index),
        .is_narrow = decoded->info.address_width == 32,
        .scale = operand->mem.scale,
        .offset = (uint64_t)operand->mem.disp.value + (is_relative ? address + decoded->info.length : 0),
    };
}

/* Whether a register that is no part of the memory operand moves the address. */
static bool has_hidden_offset(const struct x86_decoded *decoded)
{
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        return decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    default:
        return decoded->info.mnemonic == ZYDIS_MNEMONIC_XLAT;
    }
}

static struct formula formula_of_access(const struct x86_decoded *decoded, const ZydisDecodedOperand *operand,
                                        uint64_t address)
{
    struct formula formula = formula_of_memory(decoded, operand, address);
    bool is_hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;

    if (operand->mem.segment == ZYDIS_REGISTER_GS || has_hidden_offset(decoded))
        return formula_of(VARIABLE_UNKNOWN);
    if (formula.base != RSP)
        return formula;
    if (is_hidden) {
        /* A linker pads a call that it makes direct with a prefix for 32-bit addresses. */
        formula.is_narrow = false;
        formula.offset =
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? -(uint64_t)(operand->size / 8) : 0;
    } else if (decoded->info.mnemonic == ZYDIS_MNEMONIC_POP) {
        /* A pop into memory works out the address after it has moved the stack pointer. */
        formula.offset += operand->size / 8;
    }
    return formula;
}

/* Adds a multiple of a register or a constant to a formula that has no index. */
static bool add_operand(struct formula *formula, const ZydisDecodedOperand *operand, uint64_t factor)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        formula->offset = operand->imm.value.u * factor;
        return true;
    }
    if (!is_integer_register(operand))
        return false;
    formula->index = number_of(operand->reg.value);
    formula->scale = factor;
    return true;
}

/* Finds the new value of the first operand, an integer register. False if no formula gives it. */
static bool find_value(const struct x86_decoded *decoded, uint64_t address, struct effects *effects)
{
    const ZydisDecodedOperand *destination = &decoded->operands[0], *source = &decoded->operands[1];
    struct formula *value = &effects->value;

    *value = formula_of(number_of(destination->reg.value));
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_MOVSXD:
        effects->extends_sign = value->is_narrow = destination->size == 64;
        G_GNUC_FALLTHROUGH;
    case ZYDIS_MNEMONIC_MOV:
        value->base = VARIABLE_ZERO;
        return add_operand(value, source, 1);
    case ZYDIS_MNEMONIC_LEA:
        *value = formula_of_memory(decoded, source, address);
        return true;
    case ZYDIS_MNEMONIC_ADD:
        return add_operand(value, source, 1);
    case ZYDIS_MNEMONIC_SUB:
        return add_operand(value, source, UINT64_MAX);
    case ZYDIS_MNEMONIC_INC:
        value->offset = 1;
        return true;
    case ZYDIS_MNEMONIC_DEC:
        value->offset = UINT64_MAX;
        return true;
    case ZYDIS_MNEMONIC_SHL:
        value->base = VARIABLE_ZERO;
        return source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               add_operand(value, destination, 1ULL << source->imm.value.u % destination->size);
    case ZYDIS_MNEMONIC_XOR:
        value->base = VARIABLE_ZERO;
        return source->type == ZYDIS_OPERAND_TYPE_REGISTER && source->reg.value == destination->reg.value;
    default:
        return false;
    }
}

static void move_stack(struct effects *effects, int distance)
{
    effects->result = RSP;
    effects->value = formula_of(RSP);
    effects->value.offset = (uint64_t)(int64_t)distance;
}

static void find_result(const struct x86_decoded *decoded, uint64_t address, struct effects *effects)
{
    const ZydisDecodedOperand *first = &decoded->operands[0];
    bool has_register = decoded->info.operand_count && is_integer_register(first);

    if (decoded->info.meta.category == ZYDIS_CATEGORY_CALL) {
        effects->destroyed = CALLER_SAVED;
    } else if (decoded->info.meta.category == ZYDIS_CATEGORY_PUSH) {
        move_stack(effects, -decoded->info.operand_width / 8);
    } else if (decoded->info.meta.category == ZYDIS_CATEGORY_POP) {
        if (!has_register || number_of(first->reg.value) != RSP)
            move_stack(effects, decoded->info.operand_width / 8);
    } else if (has_register && find_value(decoded, address, effects)) {
        effects->result = number_of(first->reg.value);
        effects->value.is_narrow |= first->size == 32;
    }
}

void effects_decode(const uint8_t *bytes, size_t size, uint64_t address, struct effects *effects)
{
    struct x86_decoded decoded;
    int accesses = 0;

    *effects = (struct effects){.result = VARIABLE_DISCARD};
    if (!x86_decode(bytes, size, &decoded))
        g_assert_not_reached();
    for (int i = 0; i < decoded.info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded.operands[i];

        if (x86_is_access(operand)) {
            effects->is_thread_local[accesses] = operand->mem.segment == ZYDIS_REGISTER_FS;
            effects->addresses[accesses++] = formula_of_access(&decoded, operand, address);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
            unsigned number = number_of(operand->reg.value);

            effects->destroyed |= number < TRACE_REGISTERS ? 1U << number : 0;
        }
    }
    effects->may_stop_early = decoded.info.attributes & ZYDIS_ATTRIB_ACCEPTS_REPE;
    find_result(&decoded, address, effects);
}
