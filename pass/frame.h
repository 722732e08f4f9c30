// Unwind information, as a state that can be recreated at any place in the twin.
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

// Registers are in DWARF's numbering.
struct Frame {
    unsigned baseRegister = 0; // the frame's address is this plus `offset`
    int offset = 0;
    llvm::SmallVector<std::pair<unsigned, int>, 6> saved; // register, and where from the frame's address

    static Frame atEntry(const llvm::MachineFunction &function);
    void pass(const llvm::MachineInstr &instruction);
    // The directives that turn this state into the other.
    llvm::SmallVector<llvm::MCCFIInstruction, 8> changeTo(const Frame &other) const;
};

// The state at the start of each machine block, by its number.
std::vector<Frame> findFrames(const llvm::MachineFunction &function);

} // namespace dbmbpf
