// Writes what a function from --dbmbpf=trace has beyond a twin: records in its third body, and the ways
// between the two.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// The same function with labels of its own, for the third body. The twin's graph gets the sites of its
// charges.
Graph copyForTracing(Graph &graph);

class Tracing
{
public:
    // `other` is the twin's graph for the third body, the third body's for the twin, or else null.
    Tracing(const Graph &graph, const Graph *other, TraceEmitter &emitter, InsertionPoint &at,
            DeferredOutput &deferred)
        : graph(graph), other(other), emitter(emitter), at(at), deferred(deferred)
    {
    }

    // After the block's hook.
    void startBlock(const Block &block);
    void afterCrossingIn(const Block &block);
    // `step` may be the block's end. Returns the register that must now be left alone, if any.
    RegisterSet beforeStep(const Block &block, unsigned step);

private:
    const Graph &graph;
    const Graph *other;
    TraceEmitter &emitter;
    InsertionPoint &at;
    DeferredOutput &deferred;
    RegisterSet holder = 0;
};

} // namespace dbmbpf
