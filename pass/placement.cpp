// Flow is conserved at every vertex, so the arcs outside any spanning tree determine all the others. The tree
// takes the arcs that would cost most to count.
#include "placement.h"

#include <llvm/ADT/IntEqClasses.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// A counter on a taken branch stands out of line, and needs a jump back.
constexpr unsigned detourCost = 1;
// Keeps costs in proportion where the compiler believes that code never runs.
constexpr double leastFrequency = 1e-6;

struct Arc {
    unsigned from;
    unsigned to;
    double cost;
    bool *counted;
};

// Any place before an instruction will do: only the last can leave the block.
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

void assignSlots(Graph &graph)
{
    for (Block &block : graph.blocks) {
        if (block.counted)
            block.slot = graph.slotCount++;
        for (Edge &edge : block.edges) {
            if (edge.counted)
                edge.slot = graph.slotCount++;
        }
        for (Site &site : block.sites) {
            if (note_site_has_slot(site.kind))
                site.slot = graph.slotCount++;
        }
    }
}

} // namespace

void placeCounters(Graph &graph, const InstructionSet &instructions)
{
    IntEqClasses tree(wayIn(graph.blocks.size()));
    std::vector<Arc> arcs;
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = graph.blocks[index];
        if (block.isBeforeGate) {
            tree.join(outsideVertex, wayIn(index));
            tree.join(outsideVertex, wayOut(index));
            tree.join(outsideVertex, wayIn(index + 1));
            continue;
        }
        arcs.push_back({wayIn(index), wayOut(index),
                        (block.frequency + leastFrequency) * chooseCounterStep(block, instructions),
                        &block.counted});
        for (Edge &edge : block.edges) {
            auto [from, to] = endsOf(edge, index);
            if (edge.hasTarget()) {
                unsigned each = instructions.counterCost(graph.blocks[edge.target].live) +
                                (edge.kind == NOTE_EDGE_TAKEN ? detourCost : 0);
                arcs.push_back({from, to, (edge.frequency + leastFrequency) * each, &edge.counted});
            } else if (edge.kind == NOTE_EDGE_CROSS) {
                edge.counted = true;
            } else {
                // No vertex has two of these, so they all fit in the tree and never need a counter.
                tree.join(from, to);
            }
        }
    }
    llvm::stable_sort(arcs, [](const Arc &a, const Arc &b) { return a.cost > b.cost; });
    for (const Arc &arc : arcs) {
        *arc.counted = tree.findLeader(arc.from) == tree.findLeader(arc.to);
        tree.join(arc.from, arc.to);
    }
    assignSlots(graph);
}

} // namespace dbmbpf
