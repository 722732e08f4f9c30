/* What a gather, a scatter or a masked access of a stopped process is about to touch. */
#pragma once

#include "decoded.h"

#include <cpuid.h>
#include <elf.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* Places in an XSAVE area, and the numbers of its components whose places CPUID gives. */
#define MMX_AT 32
#define XMM_AT 160
#define UPPER_YMM_COMPONENT 2
#define MASK_COMPONENT 5

static inline unsigned component_offset(unsigned component)
{
    unsigned size = 0, offset = 0, unused = 0;

    __cpuid_count(0xd, component, size, offset, unused, unused);
    return offset;
}

/* A bit for each element: those of a mask register, or the signs of a vector register's elements. */
static inline uint64_t read_mask(pid_t pid, ZydisRegister name, size_t element_bytes)
{
    static uint8_t area[1 << 14];
    size_t number = (uint8_t)ZydisRegisterGetId(name);
    ZydisRegisterClass class = ZydisRegisterGetClass(name);
    uint8_t vector[32] = {0};
    uint64_t bits = 0;

    if (ptrace(PTRACE_GETREGSET, pid, NT_X86_XSTATE, &(struct iovec){area, sizeof area}) != 0)
        err(1, "cannot read the vector registers");
    if (class == ZYDIS_REGCLASS_MASK) {
        memcpy(&bits, area + component_offset(MASK_COMPONENT) + 8 * number, sizeof bits);
        return name == ZYDIS_REGISTER_K0 ? UINT64_MAX : bits;
    }
    memcpy(vector, area + (class == ZYDIS_REGCLASS_MMX ? MMX_AT : XMM_AT) + 16 * number, 16);
    if (class == ZYDIS_REGCLASS_YMM)
        memcpy(vector + 16, area + component_offset(UPPER_YMM_COMPONENT) + 16 * number, 16);
    for (size_t i = 0; i < sizeof vector / element_bytes; i++)
        bits |= (uint64_t)(vector[(i + 1) * element_bytes - 1] >> 7) << i;
    return bits;
}

static inline unsigned count_selected(uint64_t mask, unsigned elements)
{
    return (unsigned)__builtin_popcountl(elements < 64 ? mask & ((1UL << elements) - 1) : mask);
}

static inline const ZydisDecodedOperand *find_operand(const struct decoded *code, ZydisOperandType type,
                                                      ZydisOperandEncoding encoding)
{
    for (unsigned i = 0; i < code->instruction.operand_count; i++) {
        if (code->operands[i].type == type && code->operands[i].encoding == encoding)
            return &code->operands[i];
    }
    return NULL;
}

/* By Intel's manual, these read their whole operand whatever the mask is. */
static inline bool ignores_mask_for_reading(const struct decoded *code)
{
    static const char *const parts[] = {"perm",     "shuf", "unpck", "pack",       "align",     "insert",
                                        "dbpsadbw", "dup",  "madd",  "vpconflict", "multishift"};
    const char *name = ZydisMnemonicGetString(code->instruction.mnemonic);

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strstr(name, parts[i]) && name[1] != 'f' && !strstr(name, "madd52"))
            return true;
    }
    return code->instruction.avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID;
}

/* The letter after "gather" or "scatter" gives the size of an index. */
static inline unsigned count_lanes(const struct decoded *code, const ZydisDecodedOperand *memory)
{
    const char *name = ZydisMnemonicGetString(code->instruction.mnemonic);
    ZydisRegister data =
        find_operand(code, ZYDIS_OPERAND_TYPE_REGISTER, ZYDIS_OPERAND_ENCODING_MODRM_REG)->reg.value;
    unsigned indexes = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, memory->mem.index) /
                       (strstr(name, "er")[2] == 'q' ? 64 : 32);
    unsigned values = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, data) / memory->size;

    return indexes < values ? indexes : values;
}

/* Corrects the one access of an instruction that has a mask, and leaves that of any other alone. */
static inline void apply_mask(pid_t pid, const struct decoded *code, struct accesses *access, bool is_read)
{
    const ZydisDecodedOperand *memory =
        find_operand(code, ZYDIS_OPERAND_TYPE_MEMORY, ZYDIS_OPERAND_ENCODING_MODRM_RM);
    const ZydisDecodedOperand *vector =
        find_operand(code, ZYDIS_OPERAND_TYPE_REGISTER,
                     memory ? ZYDIS_OPERAND_ENCODING_NDSNDD : ZYDIS_OPERAND_ENCODING_MODRM_RM);
    ZydisRegister mask = code->instruction.avx.mask.reg;
    bool has_mask_register = mask > ZYDIS_REGISTER_K0 && mask <= ZYDIS_REGISTER_K7;

    if (!access->count || (!has_mask_register && strcmp(classify(code), "masked") != 0))
        return;
    if (!has_mask_register)
        mask = vector->reg.value;
    if (!memory) {
        access->bytes = count_selected(read_mask(pid, mask, 1), access->bytes);
    } else if (memory->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        access->count = count_selected(read_mask(pid, mask, access->bytes), count_lanes(code, memory));
        access->bytes *= access->count;
    } else if (!is_read || !ignores_mask_for_reading(code)) {
        unsigned each = memory->element_size / 8;

        access->bytes = each * count_selected(read_mask(pid, mask, each), access->bytes / each);
    }
}
