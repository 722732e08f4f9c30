// Chooses the loops whose twins are unrolled, to save stores.
//
// A vector loop is often limited by how many stores the processor can do, and tends to run long. So if it is
// a single block, its twin has several copies of that block, and counts them all with one addition in the
// first. An exit from any copy but the last takes back the iterations that did not run.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// Sets each block's `unrollFactor`. The counters must have been placed.
void chooseUnrolling(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
