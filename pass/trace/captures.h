// Finds the registers that a trace must hold, because addresses depend on them and a reader cannot know them.
#pragma once

#include "graph/graph.h"

namespace llvm
{
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// For each block, in the order of their steps. The blocks that are absolute must be known.
std::vector<llvm::SmallVector<Capture, 2>>
findCaptures(const Graph &graph, const InstructionSet &instructions, const llvm::MachineLoopInfo &loops);

} // namespace dbmbpf
