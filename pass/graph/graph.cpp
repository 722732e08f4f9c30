#include "graph/graph.h"

using namespace llvm;

namespace dbmbpf
{

const Edge *Block::findEdge(note_edge_kind kind) const
{
    const Edge *edge = find_if(edges, [&](const Edge &other) { return other.kind == kind; });
    return edge == edges.end() ? nullptr : edge;
}

DebugLoc Block::location() const
{
    if (marker)
        return preamble.front()->getDebugLoc();
    return steps.empty() || steps.front().instruction->isMetaInstruction()
               ? DebugLoc()
               : steps.front().instruction->getDebugLoc();
}

} // namespace dbmbpf
