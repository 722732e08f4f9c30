#pragma once

#include "graph.h"

namespace dbmbpf
{

// Decides how the twin of a block that ends in an indirect jump reaches the twins of its targets.
void classifyDispatch(Block &block, const InstructionSet &instructions);

// The operand that holds a direct branch's target.
llvm::MachineOperand &branchTarget(llvm::MachineInstr &branch);

} // namespace dbmbpf
