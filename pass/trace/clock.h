// Works out what a twin from --dbmbpf=bbv charges to its thread's clock (layout/clock.h).
//
// Only the arcs that have counters are charged. On the way into any block, the instructions so far are then a
// fixed number `ahead` of the charges: that of the spanning tree's path from outside the function.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// After the counters are placed.
void planCharges(Graph &graph);

} // namespace dbmbpf
