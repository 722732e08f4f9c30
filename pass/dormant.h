#pragma once

#include "graph.h"
#include "printer.h"
#include "twin.h"

namespace dbmbpf
{

// Adds the hooks to the program's own code, and the labels that the note refers to. A function without
// `twins` only tells the runtime of its regions.
void editDormantBody(Graph &graph, const Twins &twins, bool needsGate, Emitter &emitter, Printer &printer);

} // namespace dbmbpf
