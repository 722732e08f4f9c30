// Writes the twin's side of each hook (graph/graph.h), which is where threads cross between the bodies.
//
// The slow paths of the dormant body's gates and checks are written here too, so that they lie in the twin's
// section and not among the program's hot code.
#pragma once

#include "bodies/twin_counters.h"
#include "trace/tracing.h"

namespace dbmbpf
{

// The label at which a twin calls the twin of a function that has CallFacts::hasDirectTwin().
llvm::MCSymbol *directEntryOf(const llvm::Function &callee, const llvm::MachineFunction &caller);

class TwinHooks
{
public:
    TwinHooks(const Graph &graph, bool hasGate, ControlEmitter &control, TwinBody &body,
              TwinCounters &counters, Tracing &tracing)
        : graph(graph), hasGate(hasGate), control(control), body(body), at(body.at), counters(counters),
          tracing(tracing)
    {
    }

    // Does nothing for a block without a hook.
    void writeHook(const Block &block);

private:
    void writeEntry(const Block &block);
    void writeSlowPathInStub(const Block &block);
    void writeSlowPathInLine(const Block &block);
    void askRuntime(const Block &block);
    void writeCheck(const Block &block);

    const Graph &graph;
    bool hasGate;
    ControlEmitter &control;
    TwinBody &body;
    InsertionPoint &at;
    TwinCounters &counters;
    Tracing &tracing;
};

} // namespace dbmbpf
