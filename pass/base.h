// Where a register is free for long, the twin keeps the address of its counters there.
//
// In a library that saves two instructions at each counter. In an executable it is done for short loops: a
// processor forwards one increment to the next at no cost if both go through a register that has not changed,
// but takes several cycles if the address is relative to the instruction pointer.
#pragma once

#include "graph.h"

namespace dbmbpf
{

// Chooses the registers, where they are loaded, and where they can be relied on. The counters must be placed.
void planCounterBases(Graph &graph, const InstructionSet &instructions, const llvm::MachineLoopInfo &loops,
                      const llvm::MachineBlockFrequencyInfo &frequencies);

// Those in which dbmbpf's own values would not survive it.
Registers changedBy(const llvm::MachineInstr &instruction, const InstructionSet &instructions);

} // namespace dbmbpf
