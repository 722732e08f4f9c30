#pragma once

#include "graph.h"

namespace dbmbpf
{

// Chooses the cheapest counters from which every other count follows, and gives them their slots.
void placeCounters(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
