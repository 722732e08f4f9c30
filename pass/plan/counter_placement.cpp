#include "plan/counter_placement.h"

#include <llvm/ADT/IntEqClasses.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// What a counter on a taken branch costs extra: it is in a stub, which must jump to the target.
constexpr unsigned takenEdgeCost = 1;
// Added to each frequency, so that costs still differ where the compiler believes that code never runs.
constexpr double leastFrequency = 1e-6;

// A block or an edge that could have a counter.
struct Arc {
    unsigned from;
    unsigned to;
    double cost;
    bool *counted;
};

// Sets the block's `counterStep` to the cheapest place, and returns its cost. The counter may go before any
// of the instructions, since only the last can leave the block.
unsigned chooseCounterStep(Block &block, const InstructionSet &instructions)
{
    unsigned best = instructions.counterCost(block.live);
    for (unsigned step = 1; step < block.steps.size() && best > 1; step++) {
        unsigned cost = instructions.counterCost(block.steps[step].live);
        if (cost < best && !block.steps[step].instruction->isMetaInstruction()) {
            best = cost;
            block.counterStep = step;
        }
    }
    return best;
}

// The note does not list counter indexes. A reader numbers them in this same order.
void assignCounters(Graph &graph)
{
    for (Block &block : graph.blocks) {
        if (block.counted)
            block.counter = graph.counterCount++;
        for (Edge &edge : block.edges) {
            if (edge.counted)
                edge.counter = graph.counterCount++;
        }
        for (Site &site : block.sites) {
            if (note_site_has_counter(site.kind))
                site.counter = graph.counterCount++;
        }
    }
}

} // namespace

void placeCounters(Graph &graph, const InstructionSet &instructions)
{
    IntEqClasses tree(entryVertex(graph.blocks.size()));
    std::vector<Arc> arcs;
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = graph.blocks[index];
        // The twin cannot count this block, so it and its edges must all be in the tree.
        if (block.isBeforeGate) {
            tree.join(outsideVertex, entryVertex(index));
            tree.join(outsideVertex, exitVertex(index));
            tree.join(outsideVertex, entryVertex(index + 1));
            continue;
        }
        arcs.push_back({entryVertex(index), exitVertex(index),
                        (block.frequency + leastFrequency) * chooseCounterStep(block, instructions),
                        &block.counted});
        for (Edge &edge : block.edges) {
            auto [from, to] = endsOf(edge, index);
            if (edge.hasTarget()) {
                unsigned each = instructions.counterCost(graph.blocks[edge.target].live) +
                                (edge.kind == NOTE_EDGE_TAKEN ? takenEdgeCost : 0);
                arcs.push_back({from, to, (edge.frequency + leastFrequency) * each, &edge.counted});
            } else if (edge.kind == NOTE_EDGE_CROSS) {
                edge.counted = true;
            } else {
                // No code runs on a way in or out. No vertex has two of them, so they all fit in the tree.
                tree.join(from, to);
            }
        }
    }
    // Kruskal's algorithm: the most costly arcs first, and an arc that would close a cycle gets a counter.
    llvm::stable_sort(arcs, [](const Arc &a, const Arc &b) { return a.cost > b.cost; });
    for (const Arc &arc : arcs) {
        *arc.counted = tree.findLeader(arc.from) == tree.findLeader(arc.to);
        tree.join(arc.from, arc.to);
    }
    assignCounters(graph);
}

} // namespace dbmbpf
