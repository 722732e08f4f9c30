#include "arch/x86/translated_jumps.h"

#include "machine/distance.h"

#include <llvm/MC/MCStreamer.h>

namespace dbmbpf::x86
{

// Makes a jump through the register `target`, not yet in any block. It keeps a `notrack` prefix, since the
// targets of such a jump have no endbr64.
MachineInstr *X86TranslatedJumpEmitter::jumpLike(const InsertionPoint &at, const MachineInstr &jump,
                                                 unsigned target)
{
    bool isTracked = jump.getOpcode() != names.JMP64r_NT && jump.getOpcode() != names.JMP64m_NT;
    const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
    return BuildMI(function, at.location, info.get(isTracked ? names.JMP64r : names.JMP64r_NT))
        .addReg(target);
}

void X86TranslatedJumpEmitter::translatedJump(InsertionPoint &at, DeferredOutput &deferred,
                                              const MachineInstr &jump, bool savesRegisters,
                                              PatchLabels labels)
{
    auto loadTarget = [&](unsigned reg, int pushed) {
        buildWithTarget(
            jump, names.MOV64rr, names.MOV64rm, [&](unsigned opcode) { return build(at, opcode, reg); },
            pushed);
    };
    if (!savesRegisters) {
        unsigned scratch = *freeScratch(at.live);
        unsigned target = names.scratch64[scratch];
        if (jump.getDesc().getNumOperands() == AddressParts || jump.getOperand(0).getReg() != target)
            loadTarget(target, 0);
        build(at, names.ADD64rm, target).addReg(target) << offsetFrom(target, -wordSize);
        at.live |= bit(scratch);
        targetSites.patchableTransfer(at, deferred, jumpLike(at, jump, target), labels);
        return;
    }
    for (const MachineOperand &operand : jump.explicit_operands())
        at.live |= operand.isReg() ? names.containing[operand.getReg()] : 0;
    targetSites.writePatchPoint(at, deferred, jump, labels);

    // The flags may be live, so the addition is a lea, which takes a second register. rax stays on the stack
    // until the restore stub pops it.
    unsigned target = names.scratch64[RAX];
    unsigned distance = names.scratch64[RCX];
    moveStack(at, -redZone);
    push(at, bit(RAX) | bit(RCX));
    loadTarget(target, redZone + 2 * wordSize);
    build(at, names.MOV64rm, distance) << offsetFrom(target, -wordSize);
    build(at, names.LEA64r, target) << Address{target, MachineOperand::CreateImm(0), 0, distance};
    pop(at, bit(RCX));
    at.block->insert(at.before, jumpLike(at, jump, target));
    // The code that lies after the jump is reached with nothing pushed.
    describeStackMove(at, redZone + wordSize);
}

void X86TranslatedJumpEmitter::restoreStub(InsertionPoint &at, MCSymbol *start, bool needsTargetMark,
                                           MCSymbol *target)
{
    describeStackMove(at, -redZone - wordSize);
    at.label(start);
    if (needsTargetMark)
        build(at, names.ENDBR64);
    at.saved = {bit(RAX), redZone};
    restoreAndJump(at, target);
}

// The distance is printed as the operand of a movabs that never runs, so that disassemblers stay in step with
// the code.
void X86TranslatedJumpEmitter::printTwinDistance(MCStreamer &out, MCSymbol *dormant, MCSymbol *twin,
                                                 Align alignment)
{
    constexpr StringLiteral movabs = "\x48\xb8";
    constexpr uint8_t trap = 0xcc;
    if (alignment > 1) {
        out.emitValueToAlignment(alignment.value(), trap);
        out.emitFill(offsetToAlignment(movabs.size() + wordSize, alignment), trap);
    }
    out.emitBytes(movabs);
    out.emitValue(distanceBetween(dormant, twin, out.getContext()), wordSize);
}

} // namespace dbmbpf::x86
