// Target sites: indirect jumps, calls and returns that the collector can patch (layout/transfers.h).
#pragma once

#include "arch/x86/builder.h"

namespace dbmbpf::x86
{

class TargetSiteBuilder : SequenceBuilder
{
public:
    using SequenceBuilder::SequenceBuilder;

    void patchableTransfer(InsertionPoint &at, DeferredOutput &deferred, MachineInstr *transfer,
                           PatchLabels labels);
    void writePatchPoint(InsertionPoint &at, DeferredOutput &deferred, const MachineInstr &transfer,
                         PatchLabels labels);

private:
    void reportTarget(InsertionPoint &at, const MachineInstr &transfer, int pushed, MCSymbol *caller);
};

} // namespace dbmbpf::x86
