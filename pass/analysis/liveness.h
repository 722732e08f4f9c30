// Finds which registers hold something that the program still needs. dbmbpf's own code works in the others.
//
// To take a live register for dead would change the program's results. So this does not rely on LLVM's lists
// of the registers that are live into each block: it joins them with what the instructions are seen to read.
#pragma once

#include "arch/arch.h"

#include <vector>

namespace dbmbpf
{

class Liveness
{
public:
    // `usage` is empty, except with interprocedural register allocation. It is then the register mask that
    // tells callers what the function keeps, which must stay true.
    Liveness(const llvm::MachineFunction &function, const InstructionSet &instructions,
             llvm::ArrayRef<uint32_t> usage);

    RegisterSet after(const llvm::MachineBasicBlock &block) const;
    // One set for before each of the block's instructions, and one more for its end.
    std::vector<RegisterSet> through(const llvm::MachineBasicBlock &block) const;

private:
    RegisterSet before(const llvm::MachineInstr &instruction, RegisterSet after) const;

    const InstructionSet &instructions;
    RegisterSet calleeSaved;         // always live, since the caller's values may be in them
    std::vector<RegisterSet> liveIn; // indexed by the block's number
};

// The registers that an instruction's operands say it writes, wholly or in part.
RegisterSet definedBy(const llvm::MachineInstr &instruction, const InstructionSet &instructions);

} // namespace dbmbpf
