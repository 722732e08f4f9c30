#include "bodies/twin_hooks.h"

#include "analysis/calls.h"
#include "layout/symbols.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>
#include <llvm/MC/MCContext.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{

MCSymbol *directEntryOf(const Function &callee, const MachineFunction &caller)
{
    return caller.getContext().getOrCreateSymbol(".Ldbmbpf.twin." +
                                                 caller.getTarget().getSymbol(&callee)->getName());
}

void TwinHooks::writeHook(const Block &block)
{
    switch (block.hook) {
    case Hook::None:
        return;
    case Hook::Entry:
        if (!graph.writesRecords)
            writeEntry(block);
        break;
    case Hook::LateGate:
        if (!hasGate)
            break;
        // This nop has the first statement's line, so a debugger puts the twin's breakpoint for that line
        // here. A thread that comes through the gate has already stopped in the dormant body, so it enters
        // after the nop.
        at.location = graph.prologue.lateGate->getDebugLoc();
        control.nop(at);
        writeSlowPathInStub(block);
        break;
    case Hook::Check:
        writeCheck(block);
        break;
    case Hook::Marker:
    case Hook::Event:
    case Hook::Setjmp:
        control.callRuntime(at, block.call.entry, block.call.first, block.call.second);
        control.jump(at, When::Dormant, block.dormantResume);
        break;
    case Hook::Catch:
        // The exception lands in the dormant body, which calls the runtime.
        break;
    }
    at.label(block.twinResume);
}

// A thread enters a twin by a direct call from another twin, or by the slow path of the dormant body's gate.
// Only one of the two can fall into the first block, and the other takes a jump. The twin's first byte
// belongs to direct calls, because a debugger that steps into one waits for the thread there.
void TwinHooks::writeEntry(const Block &block)
{
    const Function &function = body.function.getFunction();
    at.label(directEntryOf(function, body.function));
    if (hasGate && !graph.prologue.lateGate) {
        DebugLoc own = std::exchange(at.location, graph.prologue.entryLine);
        if (isCalledOnlyThroughPointers(function))
            writeSlowPathInLine(block);
        else
            writeSlowPathInStub(block);
        at.location = own;
    }
    if (graph.prologue.isEmpty && block.holdsOnlyTargetMark)
        body.printer.printLineAt(at, graph.prologue.entryLine, true);
}

void TwinHooks::writeSlowPathInStub(const Block &block)
{
    body.addStubAtStartOf(block, [this, &block] {
        at.label(block.slowPath);
        control.enterTwin(at, block.twinResume);
        askRuntime(block);
    });
}

void TwinHooks::writeSlowPathInLine(const Block &block)
{
    MCSymbol *undecided = body.function.getContext().createTempSymbol();
    // This code has no line, so that a breakpoint on the function goes where both ways in have met.
    DebugLoc own = std::exchange(at.location, DebugLoc());
    control.jump(at, When::Always, block.twinResume);
    at.label(block.slowPath);
    control.fallIntoTwin(at, undecided);
    at.location = own;
    body.addStubAtStartOf(block, [this, &block, undecided] {
        at.label(undecided);
        askRuntime(block);
    });
}

// The end of a gate's slow path: the runtime says in which body to go on.
void TwinHooks::askRuntime(const Block &block)
{
    control.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
    control.jump(at, When::Counting, block.twinResume);
    control.jump(at, When::Always, block.dormantResume);
}

// The checks of both bodies share one call of the runtime. That may change the thread's set of counters. So a
// thread from the twin counts itself out of one set before the call, and any thread that goes on in the twin
// counts itself in afterwards.
void TwinHooks::writeCheck(const Block &block)
{
    MCSymbol *fromTwin = body.function.getContext().createTempSymbol();
    control.twinCheck(at, fromTwin);
    body.addStubAtStartOf(block, [this, &block, fromTwin] {
        auto cross = [&](int change) {
            body.setLive(block.live, block.pointersAtStart);
            counters.loadPointers(block.pointersAtStart);
            counters.countCrossing(block, change);
        };
        at.label(fromTwin);
        cross(-1);
        body.setLive(block.live, 0);
        if (!graph.writesRecords)
            at.label(block.slowPath);
        control.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
        control.jump(at, When::Dormant, block.dormantResume);
        cross(1);
        tracing.afterCrossingIn(block);
        control.jump(at, When::Always, block.twinResume);
    });
}

} // namespace dbmbpf
