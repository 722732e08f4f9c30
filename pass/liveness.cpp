#include "liveness.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace dbmbpf
{

// The convention's own list is used. The function's lacks the arguments of no_caller_saved_registers, which
// callers in assembly may keep.
static Registers keptForCallers(const MachineFunction &function, const InstructionSet &instructions,
                                ArrayRef<uint32_t> usage)
{
    Registers kept = usage.empty() ? 0 : instructions.keptBy(usage.data());
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    for (const MCPhysReg *reg = registers.getCalleeSavedRegs(&function); *reg; reg++)
        kept |= instructions.readBy(*reg);
    return kept;
}

Liveness::Liveness(const MachineFunction &function, const InstructionSet &instructions,
                   ArrayRef<uint32_t> usage)
    : instructions(instructions), calleeSaved(keptForCallers(function, instructions, usage)),
      liveIn(function.getNumBlockIDs())
{
    // A block's effect is `needed | (after & kept)`, which makes the iteration cheap.
    std::vector<Registers> kept(liveIn.size());
    for (const MachineBasicBlock &block : function) {
        Registers fromNone = 0;
        Registers fromAll = ~0U;
        for (const MachineInstr &instruction : reverse(block)) {
            fromNone = before(instruction, fromNone);
            fromAll = before(instruction, fromAll);
        }
        for (const auto &listed : block.liveins())
            fromNone |= instructions.readBy(listed.PhysReg);
        liveIn[block.getNumber()] = fromNone;
        kept[block.getNumber()] = fromAll;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (const MachineBasicBlock &block : reverse(function)) {
            Registers &live = liveIn[block.getNumber()];
            Registers more = after(block) & kept[block.getNumber()] & ~live;
            changed |= more != 0;
            live |= more;
        }
    }
}

Registers Liveness::after(const MachineBasicBlock &block) const
{
    Registers live = calleeSaved;
    for (const MachineBasicBlock *successor : block.successors())
        live |= liveIn[successor->getNumber()];
    return live;
}

std::vector<Registers> Liveness::through(const MachineBasicBlock &block) const
{
    std::vector<Registers> live{after(block)};
    for (const MachineInstr &instruction : reverse(block))
        live.push_back(before(instruction, live.back()));
    std::reverse(live.begin(), live.end());
    return live;
}

Registers Liveness::before(const MachineInstr &instruction, Registers after) const
{
    if (instruction.isDebugInstr())
        return after;
    Registers read = calleeSaved;
    Registers replaced = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isRegMask())
            replaced |= ~instructions.keptBy(operand.getRegMask());
        else if (operand.isReg() && operand.isDef())
            replaced |= instructions.replacedBy(operand.getReg());
        else if (operand.isReg() && !operand.isUndef())
            read |= instructions.readBy(operand.getReg());
    }
    // A conditional tail call clobbers nothing when it is not taken.
    if (instruction.isTerminator())
        replaced = 0;
    return read | (after & ~replaced);
}

} // namespace dbmbpf
