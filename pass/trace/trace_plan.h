// Works out the records of a function from --dbmbpf=trace: see layout/trace.h.
#pragma once

#include "graph/graph.h"

namespace llvm
{
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// After the counter pointers are planned. It gives each block its records, and the sites that describe them.
void planRecords(Graph &graph, const InstructionSet &instructions, const llvm::MachineLoopInfo &loops);

} // namespace dbmbpf
