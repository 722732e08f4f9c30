// The instruction clock's charges, the records of a trace, and the ways between a twin and its third body.
#pragma once

#include "arch/x86/builder.h"
#include "arch/x86/control.h"
#include "arch/x86/counters.h"
#include "arch/x86/target_sites.h"

namespace dbmbpf::x86
{

class X86TraceEmitter : public TraceEmitter, SequenceBuilder
{
public:
    using SequenceBuilder::SequenceBuilder;

    void addAndCharge(InsertionPoint &at, DeferredOutput &deferred, Counter counter, int amount,
                      const Charge &charge) override;
    void crossIfTracing(InsertionPoint &at, DeferredOutput &deferred, MCSymbol *traced) override;
    RegisterSet startRecord(InsertionPoint &at, DeferredOutput &deferred, const RecordPlace &place) override;
    void capture(InsertionPoint &at, const Record &record, const Capture &capture,
                 RegisterSet holder) override;
    void patchableTransfer(InsertionPoint &at, DeferredOutput &deferred, MachineInstr *transfer,
                           PatchLabels labels) override
    {
        targetSites.patchableTransfer(at, deferred, transfer, labels);
    }

private:
    void chargeLane(InsertionPoint &at, DeferredOutput &deferred, MCSymbol *firstCounter, const Address &lane,
                    const Charge &charge);
    Address loadTraceCursor(InsertionPoint &at, unsigned reg);
    uint32_t describe(SavedState saved) const;
    void callSync(InsertionPoint &at, const Address &place);
    void reserveRecord(InsertionPoint &at, DeferredOutput &deferred, const RecordPlace &place, int size,
                       unsigned end, unsigned spare);
    void storeCapture(InsertionPoint &at, const Record &record, const Capture &capture, unsigned end,
                      unsigned spare, int pushed, const MachineInstr *call);

    X86ControlEmitter control{function, inLibrary};
    X86CounterEmitter counters{function, inLibrary};
    TargetSiteBuilder targetSites{function, inLibrary};
};

} // namespace dbmbpf::x86
