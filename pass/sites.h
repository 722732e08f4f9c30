#pragma once

#include "graph.h"

namespace dbmbpf
{

// Adds to each block the part of its mix that the bytes of its instructions do not show.
void findSites(Graph &graph, const InstructionSet &instructions, bool hasTwin);

} // namespace dbmbpf
