#include "analysis/liveness.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace dbmbpf
{

// This takes the calling convention's list of callee-saved registers. The function's own list lacks the
// argument registers of a no_caller_saved_registers function, which a caller in assembly may expect to be
// kept.
static RegisterSet keptForCallers(const MachineFunction &function, const InstructionSet &instructions,
                                  ArrayRef<uint32_t> usage)
{
    RegisterSet kept = usage.empty() ? 0 : instructions.keptBy(usage.data());
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    for (const MCPhysReg *reg = registers.getCalleeSavedRegs(&function); *reg; reg++)
        kept |= instructions.containing(*reg);
    return kept;
}

Liveness::Liveness(const MachineFunction &function, const InstructionSet &instructions,
                   ArrayRef<uint32_t> usage)
    : instructions(instructions), calleeSaved(keptForCallers(function, instructions, usage)),
      liveIn(function.getNumBlockIDs())
{
    // What is live before a block is `needed | (after & kept)`. Passing through it once with nothing live
    // gives `needed`, and once with all live gives `kept`. The loop below then need not look at instructions.
    std::vector<RegisterSet> kept(liveIn.size());
    for (const MachineBasicBlock &block : function) {
        RegisterSet fromNone = 0;
        RegisterSet fromAll = ~0U;
        for (const MachineInstr &instruction : reverse(block)) {
            fromNone = before(instruction, fromNone);
            fromAll = before(instruction, fromAll);
        }
        for (const auto &listed : block.liveins())
            fromNone |= instructions.containing(listed.PhysReg);
        liveIn[block.getNumber()] = fromNone;
        kept[block.getNumber()] = fromAll;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (const MachineBasicBlock &block : reverse(function)) {
            RegisterSet &live = liveIn[block.getNumber()];
            RegisterSet more = after(block) & kept[block.getNumber()] & ~live;
            changed |= more != 0;
            live |= more;
        }
    }
}

RegisterSet Liveness::after(const MachineBasicBlock &block) const
{
    RegisterSet live = calleeSaved;
    for (const MachineBasicBlock *successor : block.successors())
        live |= liveIn[successor->getNumber()];
    return live;
}

std::vector<RegisterSet> Liveness::through(const MachineBasicBlock &block) const
{
    std::vector<RegisterSet> live{after(block)};
    for (const MachineInstr &instruction : reverse(block))
        live.push_back(before(instruction, live.back()));
    std::reverse(live.begin(), live.end());
    return live;
}

RegisterSet Liveness::before(const MachineInstr &instruction, RegisterSet after) const
{
    if (instruction.isDebugInstr())
        return after;
    RegisterSet read = calleeSaved;
    RegisterSet replaced = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isRegMask())
            replaced |= ~instructions.keptBy(operand.getRegMask());
        else if (operand.isReg() && operand.isDef())
            replaced |= instructions.replacedBy(operand.getReg());
        else if (operand.isReg() && !operand.isUndef())
            read |= instructions.containing(operand.getReg());
    }
    // A conditional tail call clobbers nothing when it is not taken.
    if (instruction.isTerminator())
        replaced = 0;
    return read | (after & ~replaced);
}

RegisterSet definedBy(const MachineInstr &instruction, const InstructionSet &instructions)
{
    RegisterSet defined = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isReg() && operand.isDef())
            defined |= instructions.containing(operand.getReg());
    }
    return defined;
}

} // namespace dbmbpf
