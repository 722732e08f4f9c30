#pragma once

#include "target.h"

#include <vector>

namespace dbmbpf
{

// Which registers hold something that the program still needs. A wrong "dead" would change its results, so
// this joins what the instructions read with what LLVM lists as live into each block.
class Liveness
{
public:
    // With interprocedural register allocation, `usage` tells callers which registers the function changes.
    Liveness(const llvm::MachineFunction &function, const InstructionSet &instructions,
             llvm::ArrayRef<uint32_t> usage);

    Registers after(const llvm::MachineBasicBlock &block) const;
    // Before each instruction of the block, and last of all at its end.
    std::vector<Registers> through(const llvm::MachineBasicBlock &block) const;

private:
    Registers before(const llvm::MachineInstr &instruction, Registers after) const;

    const InstructionSet &instructions;
    Registers calleeSaved; // never taken, since the caller's values may be in them
    std::vector<Registers> liveIn;
};

} // namespace dbmbpf
