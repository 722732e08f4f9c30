// Chooses where the twin keeps a *counter pointer*: the address of the function's counters, in a register
// that the program leaves free.
//
// In a library, that saves working out the address at each counter. In an executable it is done only for
// short loops: a processor forwards one increment to the next at no cost if both go through a register that
// has not changed, but takes several cycles if the address is relative to the instruction pointer.
//
// A pointer is loaded as early as it can be, which takes the load out of loops. That wastes little, since few
// paths go far without a counter.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// Sets the `pointers` fields of all blocks and steps. The counters must have been placed.
void planCounterPointers(Graph &graph, const InstructionSet &instructions, const llvm::MachineLoopInfo &loops,
                         const llvm::MachineBlockFrequencyInfo &frequencies);

// The registers in which a value of dbmbpf's would not survive the instruction.
RegisterSet changedBy(const llvm::MachineInstr &instruction, const InstructionSet &instructions);

} // namespace dbmbpf
