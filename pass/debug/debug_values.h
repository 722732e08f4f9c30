// Keeps a debugger from showing one of dbmbpf's values as that of a variable.
//
// dbmbpf's code works in registers that the program no longer needs. But the debug information may still name
// such a register as the place of a variable. LLVM ends a variable's location at an instruction that writes
// the register, yet starts it again with the next block. So this follows the overwritten registers from block
// to block.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// Marks variables as optimized out wherever their register may be overwritten. Both bodies must be complete.
void hideOverwrittenValues(llvm::MachineFunction &function, const Graph &graph, const TwinBlocks &twins,
                           const InstructionSet &instructions);

} // namespace dbmbpf
