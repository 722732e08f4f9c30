/* Implements arch/instruction_outline.h for x86-64. */
#include "arch/instruction_outline.h"

#include "arch/x86/decoder.h"

bool outline_decode(const uint8_t *bytes, size_t size, uint64_t address, struct outline *outline)
{
    ZydisDecodedInstruction info;

    if (!x86_decode_minimal(bytes, size, &info))
        return false;
    *outline = (struct outline){.address = address, .end = address + info.length, .kind = x86_kind(&info)};
    if (info.raw.imm[0].is_relative) {
        outline->target = outline->end + info.raw.imm[0].value.u;
        outline->distance_bits = info.raw.imm[0].size;
    }
    return true;
}
