// Indirect jumps from the twin to an address in the dormant body, on x86-64: see TranslatedJumpEmitter.
#pragma once

#include "arch/x86/builder.h"
#include "arch/x86/target_sites.h"

namespace dbmbpf::x86
{

class X86TranslatedJumpEmitter : public TranslatedJumpEmitter, SequenceBuilder
{
public:
    using SequenceBuilder::SequenceBuilder;

    void translatedJump(InsertionPoint &at, DeferredOutput &deferred, const MachineInstr &jump,
                        bool savesRegisters, PatchLabels labels) override;
    void restoreStub(InsertionPoint &at, MCSymbol *start, bool needsTargetMark, MCSymbol *target) override;
    void printTwinDistance(MCStreamer &out, MCSymbol *dormant, MCSymbol *twin, Align alignment) override;

private:
    MachineInstr *jumpLike(const InsertionPoint &at, const MachineInstr &jump, unsigned target);

    TargetSiteBuilder targetSites{function, inLibrary};
};

} // namespace dbmbpf::x86
