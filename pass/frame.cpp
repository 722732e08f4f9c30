#include "frame.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace dbmbpf
{

Frame Frame::atEntry(const MachineFunction &function)
{
    const TargetFrameLowering &lowering = *function.getSubtarget().getFrameLowering();
    return {lowering.getInitialCFARegister(function), lowering.getInitialCFAOffset(function), {}};
}

void Frame::pass(const MachineInstr &instruction)
{
    if (!instruction.isCFIInstruction())
        return;
    const MCCFIInstruction &directive =
        instruction.getMF()->getFrameInstructions()[instruction.getOperand(0).getCFIIndex()];
    auto forget = [&] { erase_if(saved, [&](auto slot) { return slot.first == directive.getRegister(); }); };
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

SmallVector<MCCFIInstruction, 8> Frame::changeTo(const Frame &other) const
{
    SmallVector<MCCFIInstruction, 8> directives;
    if (baseRegister != other.baseRegister)
        directives.push_back(MCCFIInstruction::cfiDefCfa(nullptr, other.baseRegister, other.offset));
    else if (offset != other.offset)
        directives.push_back(MCCFIInstruction::cfiDefCfaOffset(nullptr, other.offset));
    for (auto slot : saved) {
        if (!is_contained(other.saved, slot))
            directives.push_back(MCCFIInstruction::createRestore(nullptr, slot.first));
    }
    for (auto slot : other.saved) {
        if (!is_contained(saved, slot))
            directives.push_back(MCCFIInstruction::createOffset(nullptr, slot.first, slot.second));
    }
    return directives;
}

std::vector<Frame> findFrames(const MachineFunction &function)
{
    std::vector<Frame> frames(function.getNumBlockIDs(), Frame::atEntry(function));
    BitVector reached(frames.size());
    std::vector<const MachineBasicBlock *> pending{&function.front()};
    reached.set(function.front().getNumber());
    while (!pending.empty()) {
        const MachineBasicBlock *block = pending.back();
        pending.pop_back();
        Frame frame = frames[block->getNumber()];
        for (const MachineInstr &instruction : *block)
            frame.pass(instruction);
        for (const MachineBasicBlock *successor : block->successors()) {
            if (reached.test(successor->getNumber()))
                continue;
            reached.set(successor->getNumber());
            frames[successor->getNumber()] = frame;
            pending.push_back(successor);
        }
    }
    return frames;
}

} // namespace dbmbpf
