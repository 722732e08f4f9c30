// Writes a twin's counters, each with its charge if the twin keeps the clock.
#pragma once

#include "twin_body.h"

namespace dbmbpf
{

class Counting
{
public:
    // `traced` is for a twin that has a third body.
    Counting(const Graph &graph, const Graph *traced, Emitter &emitter, TwinBody &body)
        : graph(graph), traced(traced), emitter(emitter), body(body)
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
    void checkBefore(Charge &charge, const Block &block, int ahead, bool mayCross) const;
    // The lane is checked only if it is known which block is `next`.
    void add(unsigned slot, int amount, int instructions, const Block *next);
    void countRepeats(const Block &block, const Site &site, bool takesBack);

    const Graph &graph;
    const Graph *traced;
    Emitter &emitter;
    TwinBody &body;
};

} // namespace dbmbpf
