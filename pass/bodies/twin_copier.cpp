#include "bodies/twin_copier.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

// Keeps only which part of the variable the expression describes.
static const DIExpression *withoutOperations(const DIExpression &expression)
{
    SmallVector<uint64_t, 3> kept;
    if (auto part = expression.getFragmentInfo())
        kept = {dwarf::DW_OP_LLVM_fragment, part->OffsetInBits, part->SizeInBits};
    return DIExpression::get(expression.getContext(), kept);
}

MachineInstr *TwinCopier::copy(MachineInstr &original)
{
    if (original.isDebugRef() || original.isDebugPHI())
        return nullptr;
    if (original.isLabel()) {
        if (!original.isEHLabel())
            return nullptr;
        MCSymbol *label = invokeLabels[original.getOperand(0).getMCSymbol()] =
            function.getContext().createTempSymbol();
        MachineInstr *twin = function.CloneMachineInstr(&original);
        twin->getOperand(0).ChangeToMCSymbol(label);
        body.at.block->push_back(twin);
        return twin;
    }
    MachineInstr *twin = function.CloneMachineInstr(&original);
    twin->setPreInstrSymbol(function, nullptr);
    twin->setPostInstrSymbol(function, nullptr);
    body.at.block->push_back(twin);
    // A debugger gets an entry value from the caller's description of the call, and twins describe no calls.
    if (twin->isDebugEntryValue()) {
        twin->setDebugValueUndef();
        twin->getDebugExpressionOp().setMetadata(withoutOperations(*twin->getDebugExpression()));
    }
    body.at.unwind.apply(original);
    describeRestoredRegister(original);
    return twin;
}

// When the epilogue has popped a register, LLVM lets unwinders go on reading it from the stack. That place is
// now below the stack pointer, where the twin's calls of the runtime write. So say that the register is
// restored.
void TwinCopier::describeRestoredRegister(const MachineInstr &instruction)
{
    if (!instruction.getFlag(MachineInstr::FrameDestroy) || !instruction.mayLoad() ||
        instruction.getNumExplicitDefs() != 1)
        return;
    int number =
        function.getSubtarget().getRegisterInfo()->getDwarfRegNum(instruction.getOperand(0).getReg(), true);
    UnwindState state = body.at.unwind;
    erase_if(state.saved, [&](auto entry) { return static_cast<int>(entry.first) == number; });
    body.setUnwindState(state);
}

// Exceptions from the twin land in the dormant body, because all of a function's landing pads must be in one
// section.
void TwinCopier::copyInvokeRanges()
{
    for (const LandingPadInfo &original : function.getLandingPads()) {
        auto &pad = const_cast<LandingPadInfo &>(original);
        for (size_t range = 0, count = pad.BeginLabels.size(); range < count; range++) {
            MCSymbol *begin = invokeLabels.lookup(pad.BeginLabels[range]);
            MCSymbol *end = invokeLabels.lookup(pad.EndLabels[range]);
            if (begin && end) {
                pad.BeginLabels.push_back(begin);
                pad.EndLabels.push_back(end);
            }
        }
    }
}

} // namespace dbmbpf
