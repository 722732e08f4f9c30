// Writes a function's twin: a copy of its code, block by block, with counters in it.
//
// The copy is made after register allocation, so at the start of every block the twin has the same stack
// frame and the same values in the program's registers as the dormant body. That is what lets a thread cross
// between them with a plain jump. The twin's branches, jump tables and direct calls are pointed at twins, so
// that a thread stays in twins until a hook sends it back.
#pragma once

#include "analysis/calls.h"
#include "graph/graph.h"
#include "print/printer.h"

namespace dbmbpf
{

// Appends the twin, and any third body, to the function. The dormant body must still be unchanged. Adds the
// tables that must be printed with the twin to `labelTables`.
TwinBlocks writeTwin(llvm::MachineFunction &function, Graph &graph, const Arch &arch, const CallFacts &calls,
                     Printer &printer, std::vector<LabelTable> &labelTables);

} // namespace dbmbpf
