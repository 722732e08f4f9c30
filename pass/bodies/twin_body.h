// The machine blocks of a twin while it is being written: the present insertion point, and the stubs that are
// still to come.
//
// The twin's blocks are appended to the function in a section of their own, and are kept out of LLVM's
// control flow graph. LLVM's repair of unwind information then leaves them alone. It works by whole blocks,
// and so could not follow crossings, which are in mid-block. The twin's unwind directives are all written
// here.
#pragma once

#include "graph/graph.h"
#include "print/printer.h"

#include <deque>

namespace dbmbpf
{

class TwinBody : public DeferredOutput
{
public:
    TwinBody(llvm::MachineFunction &function, Printer &printer) : function(function), printer(printer) {}

    // Appends a new block to the function, and moves the insertion point there.
    void startMachineBlock(llvm::MachineBasicBlock *block);
    void setLive(RegisterSet live, RegisterSet pointers);
    // Inserts the directives that lead to this state.
    void setUnwindState(const UnwindState &state);

    void addStub(std::function<void(InsertionPoint &)> write) override;
    // Adds a stub that has the live registers and the unwind state of the start of `block`. If one of the
    // program's branches or jump tables is to lead to it, it needs its `own` machine block.
    void addStubAtStartOf(const Block &block, std::function<void()> write,
                          llvm::MachineBasicBlock *own = nullptr);
    // Call this after the last block.
    void writeStubs();
    void printBefore(llvm::MCSymbol *label, std::function<void(llvm::MCStreamer &)> print) override;

    llvm::MachineFunction &function;
    Printer &printer;
    InsertionPoint at;

private:
    struct Stub {
        llvm::MachineBasicBlock *own;
        UnwindState unwind;
        RegisterSet live;
        SavedState saved;
        llvm::DebugLoc location;
        std::function<void(InsertionPoint &)> write;
    };

    llvm::DebugLoc lastLocation() const;

    std::deque<Stub> stubs;
};

} // namespace dbmbpf
