#pragma once

#include "printer.h"

namespace dbmbpf
{

// The twin of each machine block.
using Twins = llvm::DenseMap<const llvm::MachineBasicBlock *, llvm::MachineBasicBlock *>;

// Appends the counting twin, and any third body, to the function, in a section of its own. The dormant body
// must be unchanged.
Twins writeTwin(llvm::MachineFunction &function, Graph &graph, const Target &target, const CallFacts &calls,
                Printer &printer, std::vector<LabelTable> &labelTables);

} // namespace dbmbpf
