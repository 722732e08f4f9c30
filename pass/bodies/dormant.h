// Turns the program's own code into the dormant body: adds the hooks, and the labels that the note refers to.
// No instruction of the program is changed or moved.
#pragma once

#include "graph/graph.h"
#include "print/printer.h"

namespace dbmbpf
{

// Call this after the twin is written, which copies the unchanged code. A function without `twins` gets no
// gate and no checks, but still tells the runtime of its markers and events.
void editDormantBody(Graph &graph, const TwinBlocks &twins, bool needsGate, const Arch &arch,
                     Printer &printer);

} // namespace dbmbpf
