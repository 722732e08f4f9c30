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
    stubs.push_back({nullptr, at.frame, at.live, at.saved, std::move(write)});
}

void TwinBody::addStubLike(const Block &like, MachineBasicBlock *own, std::function<void()> write)
{
    stubs.push_back({own, like.frame, like.live, {}, [write = std::move(write)](Cursor &) { write(); }});
}

// A stub may add another.
void TwinBody::writeStubs()
{
    for (; !stubs.empty(); stubs.pop_front()) {
        const Stub &stub = stubs.front();
        if (stub.own)
            startMachineBlock(stub.own);
        setFrame(stub.frame);
        setLive(stub.live, 0);
        at.saved = stub.saved;
        at.location = DebugLoc();
        at.flags = MachineInstr::NoFlags;
        stub.write(at);
    }
    at.saved = {};
}

void TwinBody::printBefore(MCSymbol *label, std::function<void(MCStreamer &)> print)
{
    printer.printAt(at.label(label), std::move(print));
}

} // namespace dbmbpf
