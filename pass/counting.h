// Writes a twin's counters, each with its charge if the twin keeps the clock.
#pragma once

#include "twin_body.h"

namespace dbmbpf
{

class Counting
{
public:
    Counting(const Graph &graph, Emitter &emitter, TwinBody &body)
        : graph(graph), emitter(emitter), body(body)
    {
    }

    // Does nothing for a block that needs neither.
    void countBlock(const Block &block);
    void countEdge(const Edge &edge);
    void countCrossing(const Block &block, int change);
    void countLength(const Block &block, const Site &site);
    // What was counted in advance, and did not happen.
    void takeBackRounds(const Block &block, unsigned rounds);
    void takeBackRepeats(const Block &block, const Site &site);

private:
    Counter counter(unsigned slot) const { return {graph.slots, slot}; }
    unsigned laneOf(unsigned slot) const;
    uint64_t placeBefore(const Block &block, int ahead) const;
    void add(unsigned slot, int amount, int instructions, llvm::Optional<uint64_t> place);
    void countRepeats(const Block &block, const Site &site, bool takesBack);

    const Graph &graph;
    Emitter &emitter;
    TwinBody &body;
};

} // namespace dbmbpf
