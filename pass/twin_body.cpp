#include "twin_body.h"

#include <llvm/CodeGen/MachineFunction.h>

using namespace llvm;

namespace dbmbpf
{

void TwinBody::startMachineBlock(MachineBasicBlock *block)
{
    function.push_back(block);
    block->setSectionID(MBBSectionID(1));
    // A block without predecessors gets no label.
    block->addSuccessorWithoutProb(block);
    block->setLabelMustBeEmitted();
    at.block = block;
    at.before = block->end();
}

void TwinBody::setLive(Registers live, Registers bases)
{
    at.bases = bases;
    at.live = live | bases;
}

void TwinBody::setFrame(const Frame &frame)
{
    for (const MCCFIInstruction &directive : at.frame.changeTo(frame))
        at.directive(directive);
    at.frame = frame;
}

void TwinBody::addStub(std::function<void(Cursor &)> write)
{
    stubs.push_back({nullptr, at.frame, at.live, at.saved, DebugLoc(), std::move(write)});
}

// What a debugger takes the cursor's place to be. It passes over line 0.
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

void TwinBody::addStubLike(const Block &like, MachineBasicBlock *own, std::function<void()> write)
{
    stubs.push_back(
        {own, like.frame, like.live, {}, lastLocation(), [write = std::move(write)](Cursor &) { write(); }});
}

// A stub may add another. To a debugger, each is a further part of the line that it was reached from.
void TwinBody::writeStubs()
{
    // A new block ends the locations of the last one's variables.
    if (!stubs.empty() && !stubs.front().own)
        startMachineBlock(function.CreateMachineBasicBlock());
    for (; !stubs.empty(); stubs.pop_front()) {
        const Stub &stub = stubs.front();
        if (stub.own)
            startMachineBlock(stub.own);
        setFrame(stub.frame);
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
