// The part of arch.h that serves only the instruction clock, the trace body and target sites (see trace/).
#pragma once

#include "arch/insertion_point.h"

namespace dbmbpf
{

// A set of the registers that addresses are made of, in the numbering of layout/trace.h.
using AddressRegisters = uint32_t;

struct AddressFlow {
    AddressRegisters needs = 0;   // for the instruction's own addresses
    AddressRegisters sources = 0; // if a trace's reader knows these,
    AddressRegisters derives = 0; // it knows these afterwards
    AddressRegisters destroys = 0;
    AddressRegisters narrows = 0; // of those two, the ones whose upper half is 0 afterwards
};

// A subtraction from a lane of the clock, and a call of the runtime if that leaves it negative.
struct Charge {
    unsigned face; // these two are numbered as counters
    unsigned lane;
    int instructions;
    llvm::Optional<uint64_t> place; // a clock_place; without one the lane is not checked
    bool isFirst = false;           // before the counter changes
    llvm::MCSymbol *numberEnd = nullptr;
    llvm::MCSymbol *traced = nullptr; // where to go on if the runtime says to trace
};

// See layout/trace.h.
struct Capture {
    unsigned step; // before this one, or at the block's end
    unsigned reg;
    const llvm::MachineOperand *callee = nullptr;
    bool isNarrow = false;

    int size() const { return isNarrow ? sizeof(uint32_t) : sizeof(uint64_t); }
};

struct Record {
    unsigned step = 0;
    unsigned number = 0;
    uint8_t tag = 0;
    RegisterSet holders = 0; // if it has captures at later steps, those that are free until the last
    llvm::SmallVector<Capture, 2> captures;
};

struct RecordPlace {
    const Record &record;
    llvm::MCSymbol *firstTwin;
    llvm::MCSymbol *untraced; // where to go on if the thread is not to trace; null in mid-block
    const llvm::MachineInstr *next;
};

// The labels of a target site (layout/transfers.h). Both are null for a transfer that is not one.
struct PatchLabels {
    llvm::MCSymbol *patch = nullptr;
    llvm::MCSymbol *caller = nullptr;
};

struct Counter;

class TraceEmitter
{
public:
    virtual ~TraceEmitter() = default;

    // The amount may be 0.
    virtual void addAndCharge(InsertionPoint &at, DeferredOutput &deferred, Counter counter, int amount,
                              const Charge &charge) = 0;

    virtual void crossIfTracing(InsertionPoint &at, DeferredOutput &deferred, llvm::MCSymbol *traced) = 0;
    // Also writes the captures at the record's own step. Returns the register that holds the record's address
    // for any later ones.
    virtual RegisterSet startRecord(InsertionPoint &at, DeferredOutput &deferred,
                                    const RecordPlace &place) = 0;
    virtual void capture(InsertionPoint &at, const Record &record, const Capture &capture,
                         RegisterSet holder) = 0;

    // Inserts an indirect transfer, which is in no block yet, with the opcode that the collector patches.
    virtual void patchableTransfer(InsertionPoint &at, DeferredOutput &deferred, llvm::MachineInstr *transfer,
                                   PatchLabels labels) = 0;
};

} // namespace dbmbpf
