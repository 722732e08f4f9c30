// Recognizes gathers, scatters and other instructions that touch only the elements in memory that a mask
// selects.
//
// How many those are is known only as the program runs, so the twin counts the bits of the mask. LLVM's
// public tables do not describe masks, but its names for opcodes and register classes do.
#pragma once

#include "arch/x86/names.h"

namespace dbmbpf::x86
{

struct Mask {
    llvm::MCRegister reg;
    unsigned lanes;     // how many lanes the mask controls
    unsigned elements;  // how many the memory operand has; fewer than `lanes` for a broadcast
    unsigned laneBytes; // if the mask is the sign bits of a vector's lanes; 0 for a mask register
};

llvm::Optional<Mask> findMask(const llvm::MachineInstr &instruction);
// Whether an earlier instruction of the same block is seen to set every bit of the mask.
bool isFull(const Mask &mask, const llvm::MachineInstr &instruction);

// The opcode that moves the mask's bits to an integer register, and how many bits it moves.
std::pair<unsigned, unsigned> chooseMaskMove(const Names &names, const Mask &mask,
                                             const llvm::MachineInstr &access);

} // namespace dbmbpf::x86
