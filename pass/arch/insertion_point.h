// A place at which dbmbpf inserts code of its own, and all that the inserted code must respect there.
#pragma once

#include "machine/unwind_state.h"

#include <llvm/CodeGen/MachineBasicBlock.h>

#include <functional>

namespace llvm
{
class MCStreamer;
} // namespace llvm

namespace dbmbpf
{

// A set of the few registers that dbmbpf's own code may use, the condition flags among them. Which bit stands
// for which register is up to the instruction set.
using RegisterSet = uint32_t;

// What the inserted sequence has put on the stack so far. A stub that leaves the sequence must undo this.
struct SavedState {
    RegisterSet registers = 0;
    int skippedBytes = 0; // how far the stack pointer was moved before those were pushed
};

// Set in MachineInstr::getAsmPrinterFlags() of each instruction that dbmbpf inserts.
constexpr uint8_t ownCodeFlag = 0x80;

struct InsertionPoint {
    llvm::MachineBasicBlock *block = nullptr;
    llvm::MachineBasicBlock::iterator before;
    RegisterSet live = 0;     // the registers that the inserted code must keep
    RegisterSet pointers = 0; // those of `live` that hold the counters' address (plan/counter_pointers.h)
    UnwindState unwind;
    SavedState saved;
    // Each inserted instruction gets this source location and these flags.
    llvm::DebugLoc location;
    llvm::MachineInstr::MIFlag flags = llvm::MachineInstr::NoFlags;

    llvm::MachineInstr &label(llvm::MCSymbol *symbol) const;
    // Inserts an unwind directive. The caller keeps `unwind` up to date.
    void directive(const llvm::MCCFIInstruction &directive) const;
};

// Lets a sequence in the twin add what cannot be inserted on the spot.
class DeferredOutput
{
public:
    virtual ~DeferredOutput() = default;
    // Adds a stub: rarely run code after the twin's last block. `write` is called later, with an insertion
    // point that has the present one's live registers, unwind state and saved state.
    virtual void addStub(std::function<void(InsertionPoint &)> write) = 0;
    // Inserts `label`, and has `print` put bytes before it that no machine instruction can express.
    virtual void printBefore(llvm::MCSymbol *label, std::function<void(llvm::MCStreamer &)> print) = 0;
};

} // namespace dbmbpf
