// Finds a function's sites: the instructions of which the note must say more than their bytes show.
//
// The compiler knows whether an access through a pointer goes to the stack or to a global. And some
// instructions move an amount that is only known at run time: calls of memcpy and memset, instructions that
// repeat, and masked accesses. Each of those gets a counter for the amount. layout/note.h lists all kinds.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// A function without a twin gets only the sites that need no counter.
void findSites(Graph &graph, const InstructionSet &instructions, bool hasTwin);

} // namespace dbmbpf
