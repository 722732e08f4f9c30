#include "bodies/twin_body.h"

#include <llvm/CodeGen/MachineFunction.h>

using namespace llvm;

namespace dbmbpf
{

void TwinBody::startMachineBlock(MachineBasicBlock *block)
{
    function.push_back(block);
    block->setSectionID(MBBSectionID(1));
    // LLVM prints no label for a block without predecessors, so make it its own.
    block->addSuccessorWithoutProb(block);
    block->setLabelMustBeEmitted();
    at.block = block;
    at.before = block->end();
}

void TwinBody::setLive(RegisterSet live, RegisterSet pointers)
{
    at.pointers = pointers;
    at.live = live | pointers;
}

void TwinBody::setUnwindState(const UnwindState &state)
{
    for (const MCCFIInstruction &directive : at.unwind.changeTo(state))
        at.directive(directive);
    at.unwind = state;
}

void TwinBody::addStub(std::function<void(InsertionPoint &)> write)
{
    stubs.push_back({nullptr, at.unwind, at.live, at.saved, DebugLoc(), std::move(write)});
}

// The line that a debugger shows at the insertion point: the last one that is not 0.
DebugLoc TwinBody::lastLocation() const
{
    if (at.location && at.location.getLine())
        return at.location;
    for (const MachineInstr &instruction : reverse(*at.block)) {
        if (!instruction.isMetaInstruction() && instruction.getDebugLoc() &&
            instruction.getDebugLoc().getLine())
            return instruction.getDebugLoc();
    }
    return {};
}

void TwinBody::addStubAtStartOf(const Block &block, std::function<void()> write, MachineBasicBlock *own)
{
    stubs.push_back(
        {own, block.unwind, block.live, {}, lastLocation(), [write = std::move(write)](InsertionPoint &) {
             write();
         }});
}

// A stub may add further stubs. In the line table each continues the line that it is reached from, and is no
// place to stop.
void TwinBody::writeStubs()
{
    // Start a new machine block, which ends the locations of the last block's variables.
    if (!stubs.empty() && !stubs.front().own)
        startMachineBlock(function.CreateMachineBasicBlock());
    for (; !stubs.empty(); stubs.pop_front()) {
        const Stub &stub = stubs.front();
        if (stub.own)
            startMachineBlock(stub.own);
        setUnwindState(stub.unwind);
        setLive(stub.live, 0);
        at.saved = stub.saved;
        at.location = stub.location;
        at.flags = MachineInstr::FrameSetup;
        printer.printLineAt(at, stub.location, false);
        stub.write(at);
    }
    at.saved = {};
    at.flags = MachineInstr::NoFlags;
}

void TwinBody::printBefore(MCSymbol *label, std::function<void(MCStreamer &)> print)
{
    printer.printAt(at.label(label), std::move(print));
}

} // namespace dbmbpf
