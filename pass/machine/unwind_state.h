// What the unwind information says at one instruction.
//
// LLVM keeps unwind information as directives, each of which changes the state that the code before it left.
// The twin's stubs do not lie next to the code that jumps to them, so the pass must know the whole state at
// any place, and be able to set it up again.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/MC/MCDwarf.h>

#include <vector>

namespace llvm
{
class MachineFunction;
class MachineInstr;
} // namespace llvm

namespace dbmbpf
{

// The frame address is DWARF's canonical frame address (CFA). Registers are in DWARF's numbering.
struct UnwindState {
    unsigned baseRegister = 0; // the frame address is this register plus `offset`
    int offset = 0;
    // Each saved register, with the offset of its value from the frame address.
    llvm::SmallVector<std::pair<unsigned, int>, 6> saved;

    static UnwindState atEntry(const llvm::MachineFunction &function);
    // Does nothing unless the instruction is an unwind directive.
    void apply(const llvm::MachineInstr &instruction);
    // The directives that turn this state into `other`.
    llvm::SmallVector<llvm::MCCFIInstruction, 8> changeTo(const UnwindState &other) const;
};

// The state at the start of each machine block, indexed by the block's number.
std::vector<UnwindState> findUnwindStates(const llvm::MachineFunction &function);

} // namespace dbmbpf
