// A register that the program no longer needs may still be where a debugger finds a variable. dbmbpf's own
// code works in just such registers.
#pragma once

#include "twin.h"

namespace dbmbpf
{

// Marks those variables as optimized out, so that none shows a wrong value. Both bodies must be complete.
void hideOverwrittenValues(llvm::MachineFunction &function, const Graph &graph, const Twins &twins,
                           const InstructionSet &instructions);

} // namespace dbmbpf
