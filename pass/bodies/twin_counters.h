// Inserts the counters that plan/ has chosen into a twin. If the twin keeps the instruction clock, each comes
// with its charge (trace/clock.h).
#pragma once

#include "bodies/twin_body.h"

namespace dbmbpf
{

class TwinCounters
{
public:
    // `traced` is the third body's graph, for a twin that has one.
    TwinCounters(const Graph &graph, const Graph *traced, const Arch &arch, TwinBody &body)
        : graph(graph), traced(traced), emitter(*arch.counters), clock(*arch.trace), body(body)
    {
    }

    void loadPointers(RegisterSet pointers) { emitter.loadPointers(body.at, pointers, graph.firstCounter); }
    // Does nothing for a block that has no counter and no charge.
    void countBlock(const Block &block);
    void countEdge(const Edge &edge);
    // At a check: `change` is 1 for a thread that enters the twin, and -1 for one that leaves it.
    void countCrossing(const Block &block, int change);
    // Before the site's instruction: adds how much it is about to move. Does nothing for a site without a
    // counter.
    void countLength(const Block &block, const Site &site);
    // These subtract what was counted in advance and did not happen.
    void takeBackIterations(const Block &block, unsigned iterations);
    void takeBackRepeats(const Block &block, const Site &site);

private:
    Counter counterAt(unsigned index) const { return {graph.firstCounter, index}; }
    void add(unsigned index, int amount, int instructions, const Block *next);
    void countRepeats(const Block &block, const Site &site, bool takesBack);
    // For the instruction clock.
    unsigned laneOf(unsigned index) const;
    void checkBefore(Charge &charge, const Block &block, int ahead, bool mayCross) const;

    const Graph &graph;
    const Graph *traced;
    CounterEmitter &emitter;
    TraceEmitter &clock;
    TwinBody &body;
};

} // namespace dbmbpf
