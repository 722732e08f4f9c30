// Where a twin's code goes.
//
// Its machine blocks are kept out of the control flow graph. LLVM's repair of unwind information then leaves
// them alone, and they get theirs from here: LLVM works by whole blocks, and crossings are in mid-block.
#pragma once

#include "printer.h"

#include <deque>

namespace dbmbpf
{

class TwinBody : public TwinServices
{
public:
    TwinBody(llvm::MachineFunction &function, Printer &printer) : function(function), printer(printer) {}

    void addStub(std::function<void(Cursor &)> write) override;
    void printBefore(llvm::MCSymbol *label, std::function<void(llvm::MCStreamer &)> print) override;

    Cursor at;

protected:
    void startMachineBlock(llvm::MachineBasicBlock *block);
    void setLive(Registers live, Registers bases);
    void setFrame(const Frame &frame);
    // It runs in the state that `like` starts in, and needs its `own` machine block if a branch is to name
    // it.
    void addStubLike(const Block &like, llvm::MachineBasicBlock *own, std::function<void()> write);
    void writeStubs();

    llvm::MachineFunction &function;
    Printer &printer;

private:
    struct Stub {
        llvm::MachineBasicBlock *own;
        Frame frame;
        Registers live;
        Saved saved;
        llvm::DebugLoc location;
        std::function<void(Cursor &)> write;
    };

    llvm::DebugLoc lastLocation() const;

    std::deque<Stub> stubs;
};

} // namespace dbmbpf
