#include "machine/unwind_state.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace dbmbpf
{

UnwindState UnwindState::atEntry(const MachineFunction &function)
{
    const TargetFrameLowering &lowering = *function.getSubtarget().getFrameLowering();
    return {lowering.getInitialCFARegister(function), lowering.getInitialCFAOffset(function), {}};
}

void UnwindState::apply(const MachineInstr &instruction)
{
    if (!instruction.isCFIInstruction())
        return;
    const MCCFIInstruction &directive =
        instruction.getMF()->getFrameInstructions()[instruction.getOperand(0).getCFIIndex()];
    auto forget = [&] {
        erase_if(saved, [&](auto entry) { return entry.first == directive.getRegister(); });
    };
    switch (directive.getOperation()) {
    case MCCFIInstruction::OpDefCfa:
        baseRegister = directive.getRegister();
        offset = directive.getOffset();
        break;
    case MCCFIInstruction::OpDefCfaRegister:
        baseRegister = directive.getRegister();
        break;
    case MCCFIInstruction::OpDefCfaOffset:
        offset = directive.getOffset();
        break;
    case MCCFIInstruction::OpAdjustCfaOffset:
        offset += directive.getOffset();
        break;
    case MCCFIInstruction::OpOffset:
        forget();
        saved.emplace_back(directive.getRegister(), directive.getOffset());
        break;
    case MCCFIInstruction::OpRestore:
        forget();
        break;
    default:
        break;
    }
}

SmallVector<MCCFIInstruction, 8> UnwindState::changeTo(const UnwindState &other) const
{
    SmallVector<MCCFIInstruction, 8> directives;
    if (baseRegister != other.baseRegister)
        directives.push_back(MCCFIInstruction::cfiDefCfa(nullptr, other.baseRegister, other.offset));
    else if (offset != other.offset)
        directives.push_back(MCCFIInstruction::cfiDefCfaOffset(nullptr, other.offset));
    for (auto entry : saved) {
        if (!is_contained(other.saved, entry))
            directives.push_back(MCCFIInstruction::createRestore(nullptr, entry.first));
    }
    for (auto entry : other.saved) {
        if (!is_contained(saved, entry))
            directives.push_back(MCCFIInstruction::createOffset(nullptr, entry.first, entry.second));
    }
    return directives;
}

std::vector<UnwindState> findUnwindStates(const MachineFunction &function)
{
    std::vector<UnwindState> states(function.getNumBlockIDs(), UnwindState::atEntry(function));
    BitVector reached(states.size());
    std::vector<const MachineBasicBlock *> pending{&function.front()};
    reached.set(function.front().getNumber());
    while (!pending.empty()) {
        const MachineBasicBlock *block = pending.back();
        pending.pop_back();
        UnwindState state = states[block->getNumber()];
        for (const MachineInstr &instruction : *block)
            state.apply(instruction);
        for (const MachineBasicBlock *successor : block->successors()) {
            if (reached.test(successor->getNumber()))
                continue;
            reached.set(successor->getNumber());
            states[successor->getNumber()] = state;
            pending.push_back(successor);
        }
    }
    return states;
}

} // namespace dbmbpf
