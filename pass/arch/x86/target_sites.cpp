#include "arch/x86/target_sites.h"

#include "layout/symbols.h"
#include "layout/x86/cti_patches.h"
#include "machine/distance.h"

#include <llvm/MC/MCStreamer.h>

namespace dbmbpf::x86
{

// The stack has moved by `pushed` since the transfer's operands were right. The flags do not survive.
void TargetSiteBuilder::reportTarget(InsertionPoint &at, const MachineInstr &transfer, int pushed,
                                     MCSymbol *caller)
{
    RegisterSet clobbered = bit(R8) | bit(R9) | bit(R10) | bit(R11);
    bool returns = transfer.isReturn() && !transfer.isCall();
    unsigned target = names.scratch64[R11];
    // Whoever returns has no more use for what lies below the stack pointer.
    preserving(at, clobbered, !transfer.isReturn(), [&](int saved) {
        bool isOnTop = returns && pushed + saved == 0;
        if (!returns)
            buildWithTarget(
                transfer, names.MOV64rr, names.MOV64rm,
                [&](unsigned opcode) { return build(at, opcode, target); }, pushed + saved);
        else if (!isOnTop)
            build(at, names.MOV64rm, target) << offsetFrom(names.RSP, pushed + saved);
        build(at, names.CALL64pcrel32)
            .addSym(symbol(isOnTop ? SYMBOL_NAME(SYMBOL_RETURN) : SYMBOL_NAME(SYMBOL_TRANSFER)));
        at.label(caller);
    });
}

// A patch point that stands apart from its transfer.
void TargetSiteBuilder::writePatchPoint(InsertionPoint &at, DeferredOutput &deferred,
                                        const MachineInstr &transfer, PatchLabels labels)
{
    if (!labels.patch)
        return;
    preserving(at, flagsBit, false, [&](int pushed) {
        MCContext &context = function.getContext();
        MCSymbol *on = context.createTempSymbol();
        MCSymbol *back = context.createTempSymbol();
        at.label(labels.patch);
        deferred.printBefore(back, [on, back, &context](MCStreamer &out) {
            out.emitInt8(PATCH_TEST);
            out.emitValue(distanceBetween(back, on, context), sizeof(int32_t));
        });
        deferred.addStub([this, &transfer, pushed, labels, on, back](InsertionPoint &stub) {
            stub.label(on);
            reportTarget(stub, transfer, pushed, labels.caller);
            jumpTo(stub, back);
        });
    });
}

void TargetSiteBuilder::patchableTransfer(InsertionPoint &at, DeferredOutput &deferred,
                                          MachineInstr *transfer, PatchLabels labels)
{
    // A jump or return can be its own patch point, which costs nothing while it is off.
    if (labels.patch && transfer->isBarrier() && transfer->getOpcode() != names.RETI64 &&
        !(at.live & flagsBit)) {
        at.label(labels.patch);
        at.block->insert(at.before, function.CloneMachineInstr(transfer));
        reportTarget(at, *transfer, 0, labels.caller);
    } else {
        writePatchPoint(at, deferred, *transfer, labels);
    }
    at.block->insert(at.before, transfer);
}

} // namespace dbmbpf::x86
