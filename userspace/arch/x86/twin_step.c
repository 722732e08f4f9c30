#include "arch/twin_step.h"

#include "arch/x86/decoder.h"
#include "arch/x86/mask.h"
#include "layout/x86/dispatch.h"

#include <string.h>

/* `inc` keeps the carry flag. Nothing in 64-bit code but a copy of all flags reads the auxiliary carry. */
#define COUNTER_FLAGS (ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_PF)
#define ANY_REP (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)
#define STACK_POINTER 4

static enum step_flags flags_of(const ZydisDecodedInstruction *info, ZydisAccessedFlagsMask group)
{
    const ZydisAccessedFlags *flags = info->cpu_flags;
    /* With a count of 0, these leave the flags as they are. */
    bool may_keep = (info->attributes & ANY_REP) ||
                    (info->meta.category == ZYDIS_CATEGORY_SHIFT && !(info->raw.imm[0].value.u & 31));

    if (flags->tested & (group | ZYDIS_CPUFLAG_AF))
        return STEP_READS_FLAGS;
    return !may_keep && !(group & ~(flags->modified | flags->set_0 | flags->set_1)) ? STEP_SETS_FLAGS
                                                                                    : STEP_KEEPS_FLAGS;
}

/* The general register that holds this one, in the processor's numbering; or -1. */
static int whole_register(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(whole) : -1;
}

/* A load does not count: if it faults, a signal handler may skip it, and expect the register's old value. */
static uint8_t free_register_of(const struct x86_decoded *decoded)
{
    const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
    int number =
        to->type == ZYDIS_OPERAND_TYPE_REGISTER && to->size >= 32 ? whole_register(to->reg.value) : -1;
    bool is_free = false;

    if (decoded->info.mnemonic == ZYDIS_MNEMONIC_POP || from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        is_free = true;
    else if (decoded->info.mnemonic == ZYDIS_MNEMONIC_LEA)
        is_free = whole_register(from->mem.base) != number && whole_register(from->mem.index) != number;
    else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        is_free = whole_register(from->reg.value) >= 0 && whole_register(from->reg.value) != number;
    return is_free && number >= 0 && number != STACK_POINTER ? (uint8_t)number : STEP_NO_REGISTER;
}

/* Decoding operands takes as long again, so it is done only for the instructions that need it. */
static enum escape_reason look_at_operands(const uint8_t *bytes, const ZydisDecodedInstruction *info,
                                           struct step *step)
{
    struct x86_decoded decoded;
    struct x86_mask mask;

    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
        if ((info->attributes & ZYDIS_ATTRIB_HAS_MODRM) && info->raw.modrm.mod != 3 && info->opcode != 0x8e)
            return ESCAPE_NONE;
        __attribute__((fallthrough));
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_POP:
        x86_decode(bytes, info->length, &decoded);
        step->free_register = free_register_of(&decoded);
        step->sets_frame_pointer = step->free_register == (uint8_t)ZydisRegisterGetId(ZYDIS_REGISTER_RBP) &&
                                   info->mnemonic == ZYDIS_MNEMONIC_MOV &&
                                   decoded.operands[1].reg.value == ZYDIS_REGISTER_RSP;
        return decoded.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                       decoded.operands[0].reg.value == ZYDIS_REGISTER_GS
                   ? ESCAPE_COUNTER_BASE
                   : ESCAPE_NONE;
    default:
        if (x86_may_have_mask(info) && x86_find_mask(bytes, info->length, &mask)) {
            step->length = mask.is_full ? LENGTH_FULL_MASK : LENGTH_MASKED;
            step->elements = mask.elements;
        }
        return ESCAPE_NONE;
    }
}

static enum escape_reason classify_transfer(const ZydisDecodedInstruction *info, struct step *step)
{
    static const uint8_t kinds[] = {
        [INSTRUCTION_CONDITIONAL_JUMP] = STEP_BRANCH,     [INSTRUCTION_JUMP] = STEP_JUMP,
        [INSTRUCTION_INDIRECT_JUMP] = STEP_INDIRECT_JUMP, [INSTRUCTION_CALL] = STEP_CALL,
        [INSTRUCTION_INDIRECT_CALL] = STEP_INDIRECT_CALL, [INSTRUCTION_RETURN] = STEP_RETURN,
    };
    bool is_near =
        info->meta.branch_type == ZYDIS_BRANCH_TYPE_SHORT || info->meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
    /* Intel's processors ignore this prefix on a branch, and AMD's do not. */
    bool is_narrow = (info->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) && !info->raw.rex.W;

    step->kind = kinds[x86_kind(info)];
    if (info->raw.imm[0].is_relative)
        step->target = (int64_t)step_end(step) + info->raw.imm[0].value.s;
    step->is_rewritten = step->kind == STEP_RETURN && info->raw.imm[0].size;
    return !is_near || is_narrow || info->mnemonic == ZYDIS_MNEMONIC_XBEGIN ? ESCAPE_INSTRUCTION
                                                                            : ESCAPE_NONE;
}

static enum escape_reason classify(const uint8_t *bytes, const ZydisDecodedInstruction *info,
                                   struct step *step)
{
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        step->kind = STEP_SYSTEM_CALL;
        return info->length == SYSTEM_CALL_BYTES ? ESCAPE_NONE : ESCAPE_INSTRUCTION;
    case ZYDIS_MNEMONIC_INT3:
        step->is_padding = true;
        __attribute__((fallthrough));
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        step->kind = STEP_TRAP;
        return ESCAPE_NONE;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_SYSENTER:
        return ESCAPE_INSTRUCTION;
    case ZYDIS_MNEMONIC_LGS:
    case ZYDIS_MNEMONIC_WRGSBASE:
        return ESCAPE_COUNTER_BASE;
    case ZYDIS_MNEMONIC_RDGSBASE:
        step->is_rewritten = true;
        return ESCAPE_NONE;
    case ZYDIS_MNEMONIC_XABORT: /* outside a transaction, which `xbegin` would start, these do not jump */
    case ZYDIS_MNEMONIC_XEND:
        return ESCAPE_NONE;
    case ZYDIS_MNEMONIC_NOP:
        step->is_padding = true;
        return ESCAPE_NONE;
    default:
        break;
    }
    if (instruction_is_transfer(x86_kind(info)))
        return classify_transfer(info, step);
    if (!(info->attributes & ANY_REP))
        return look_at_operands(bytes, info, step);
    step->length = LENGTH_REPEATED;
    return info->address_width == 64 ? ESCAPE_NONE : ESCAPE_INSTRUCTION;
}

enum escape_reason step_decode(const uint8_t *bytes, size_t size, uint32_t address, struct step *step)
{
    ZydisDecodedInstruction info;

    if (!x86_decode_without_operands(bytes, size, &info))
        return ESCAPE_INSTRUCTION;
    *step = (struct step){.address = address,
                          .size = info.length,
                          .flags = flags_of(&info, COUNTER_FLAGS),
                          .other_flags = flags_of(&info, ZYDIS_CPUFLAG_CF),
                          .free_register = STEP_NO_REGISTER};
    if (info.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS)
        return ESCAPE_COUNTER_BASE;
    if ((info.attributes & ZYDIS_ATTRIB_HAS_MODRM) && info.raw.modrm.mod == 0 && info.raw.modrm.rm == 5 &&
        info.raw.disp.size) {
        step->relative_at = info.raw.disp.offset;
        step->target = (int64_t)step_end(step) + info.raw.disp.value;
        if (info.address_width != 64)
            return ESCAPE_INSTRUCTION;
    }
    return classify(bytes, &info, step);
}

void step_find_hook(struct step *call, const uint8_t tag[STEP_HOOK_TAG_BYTES])
{
    uint64_t word;

    memcpy(&word, tag, sizeof word);
    if (word - HOOK_TAG >= HOOK_COUNT)
        return;
    call->kind = STEP_HOOK;
    call->hook = (uint8_t)(word - HOOK_TAG);
}
