// A vector loop is short of store slots, and tends to run long. Its twin therefore has several copies of the
// round, and counts them all with one addition. An exit from an earlier copy takes back what did not run.
#pragma once

#include "graph.h"

namespace dbmbpf
{

// Sets the blocks' `rounds`. The counters must be placed.
void chooseUnrolling(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
