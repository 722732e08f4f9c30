#pragma once

#include "graph.h"

namespace dbmbpf
{

// Each block is an arc from its way in to its way out, so that it can be counted like an edge. One more
// vertex stands for all that is outside the function.
constexpr unsigned outsideVertex = 0;

inline unsigned wayIn(unsigned block)
{
    return 2 * block + 1;
}

inline unsigned wayOut(unsigned block)
{
    return 2 * block + 2;
}

inline std::pair<unsigned, unsigned> endsOf(const Edge &edge, unsigned block)
{
    if (edge.hasTarget())
        return {wayOut(block), wayIn(edge.target)};
    return edge.kind == NOTE_EDGE_EXIT ? std::pair(wayOut(block), outsideVertex)
                                       : std::pair(outsideVertex, wayIn(block));
}

// Chooses the cheapest counters from which every other count follows, and gives them their slots.
void placeCounters(Graph &graph, const InstructionSet &instructions);

} // namespace dbmbpf
