// A library's counters take two more instructions to address than an executable's. Where a register is free
// for long, the twin works their address out once and keeps it there.
#pragma once

#include "graph.h"

namespace dbmbpf
{

// Chooses the register, where it is loaded, and where it can be relied on. The counters must be placed.
void planCounterBase(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
