// Instructions that touch only the elements of their memory operand that a mask selects.
#pragma once

#include "x86/names.h"

namespace dbmbpf::x86
{

struct Mask {
    llvm::MCRegister reg;
    unsigned lanes;     // the bits of a mask register that count, or the elements of a vector
    unsigned elements;  // in memory; a broadcast has fewer than lanes
    unsigned laneBytes; // of a vector, whose sign bits are the mask; 0 for a mask register
};

llvm::Optional<Mask> findMask(const llvm::MachineInstr &instruction);
// Whether the code before the instruction sets every bit of the mask.
bool isFull(const Mask &mask, const llvm::MachineInstr &instruction);

} // namespace dbmbpf::x86
