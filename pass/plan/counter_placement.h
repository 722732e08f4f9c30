// Chooses which blocks and edges have counters.
//
// Each vertex of a flow graph is left as often as it is entered. So if the arcs outside any spanning tree are
// counted, the counts of the tree's arcs follow, and the report works them out. The tree is chosen to hold
// the arcs that would cost most to count.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// In this flow graph each block is an arc, from an entry vertex to an exit vertex, so that it can be counted
// like an edge. One more vertex stands for all that is outside the function.
constexpr unsigned outsideVertex = 0;

inline unsigned entryVertex(unsigned block)
{
    return 2 * block + 1;
}

inline unsigned exitVertex(unsigned block)
{
    return 2 * block + 2;
}

// The vertices that an edge of that block leads from and to.
inline std::pair<unsigned, unsigned> endsOf(const Edge &edge, unsigned block)
{
    if (edge.hasTarget())
        return {exitVertex(block), entryVertex(edge.target)};
    return edge.kind == NOTE_EDGE_EXIT ? std::pair(exitVertex(block), outsideVertex)
                                       : std::pair(outsideVertex, entryVertex(block));
}

// Sets `counted`, `counterStep` and `counter` throughout the graph.
void placeCounters(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
