/* Implements arch/patch.h for x86-64. */
#include "arch/patch.h"

#include "arch/x86/decoder.h"
#include "layout/x86/cti_patches.h"

#include <string.h>

static const struct cti_opcode {
    ZydisMnemonic mnemonic; /* while it is off */
    uint8_t off;
    uint8_t on;
} cti_opcodes[] = {
    {ZYDIS_MNEMONIC_RET, PATCH_RETURN, PATCH_RETURN_ON},
    {ZYDIS_MNEMONIC_JMP, PATCH_JUMP, PATCH_JUMP_ON},
    {ZYDIS_MNEMONIC_TEST, PATCH_TEST, PATCH_TEST_ON},
};

/* The distance is the last four bytes of the instruction, and counts from their end. */
bool patch_branch_target(uint8_t *bytes, const struct outline *branch, uint64_t target)
{
    int64_t distance = (int64_t)(target - branch->end);
    int32_t field = (int32_t)distance;

    if (branch->distance_bits != 8 * sizeof field || field != distance)
        return false;
    memcpy(bytes + (branch->end - branch->address) - sizeof field, &field, sizeof field);
    return true;
}

bool patch_find_cti(struct code_walk *walk, struct cti_patch *patch)
{
    size_t size = 0;
    const uint8_t *bytes = code_walk_rest(walk, &size);
    ZydisDecodedInstruction info;

    if (!bytes || !x86_decode_minimal(bytes, size, &info))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(cti_opcodes); i++) {
        if (info.mnemonic != cti_opcodes[i].mnemonic || info.opcode != cti_opcodes[i].off)
            continue;
        *patch =
            (struct cti_patch){walk->next + info.raw.prefix_count, cti_opcodes[i].off, cti_opcodes[i].on};
        /* A `test` becomes a jump by as much as its operand. The others fall through. */
        walk->next += info.length + (info.mnemonic == ZYDIS_MNEMONIC_TEST ? info.raw.imm[0].value.u : 0);
        return true;
    }
    return false;
}

bool patch_is_known_cti(const struct cti_patch *patch)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cti_opcodes); i++) {
        if (patch->off == cti_opcodes[i].off && patch->on == cti_opcodes[i].on)
            return true;
    }
    return false;
}
