// Cuts a machine function into the blocks of its Graph, and joins them with edges.
//
// Counting relies on each block being left as often as it is entered. So wherever a thread may leave the
// function or its set of counters, as in a call that may not return, a block ends with an edge to the
// outside, and the next has an edge from the outside. A block also starts wherever a hook must go.
#pragma once

#include "analysis/calls.h"
#include "analysis/checks.h"
#include "analysis/events.h"
#include "graph/graph.h"

namespace dbmbpf
{

struct GraphInputs {
    const InstructionSet &instructions;
    const CallFacts &calls;
    const Liveness &liveness;
    const Checks &checks;
    const Events &events;
    const Prologue &prologue;
    const llvm::MachineBlockFrequencyInfo &frequencies;
    bool hasClock;
};

// Changes no machine code.
Graph buildGraph(llvm::MachineFunction &function, const GraphInputs &inputs);

} // namespace dbmbpf
