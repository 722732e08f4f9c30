// What all sequences need: addresses, and room on the stack.
#include "x86/emitter.h"

#include <llvm/CodeGen/MachineFrameInfo.h>

namespace dbmbpf::x86
{

// Only a function that makes no call keeps its variables below the stack pointer. Some conventions have it
// save vector registers, which go there too.
static bool mayUseRedZone(const MachineFrameInfo &frame)
{
    auto isSavedBelowStack = [&](const CalleeSavedInfo &saved) {
        return -frame.getObjectOffset(saved.getFrameIdx()) >
               wordSize + static_cast<int64_t>(frame.getStackSize());
    };
    return !frame.adjustsStack() &&
           (frame.getObjectIndexEnd() > 0 || any_of(frame.getCalleeSavedInfo(), isSavedBelowStack));
}

X86Emitter::X86Emitter(MachineFunction &function, bool inLibrary)
    : function(function), names(Names::get(function)), inLibrary(inLibrary),
      redZone(mayUseRedZone(function.getFrameInfo()) ? redZoneSize : 0)
{
}

// Only debug information depends on the operands from here on: it drops a variable whose register is written.
// So the stack pointer, and any other register that gets its value back, is not marked as written.
MachineInstrBuilder X86Emitter::build(Cursor &at, unsigned opcode)
{
    MachineInstr *instruction = function.CreateMachineInstr(
        function.getSubtarget().getInstrInfo()->get(opcode), at.location, /*NoImplicit=*/true);
    at.block->insert(at.before, instruction);
    instruction->setAsmPrinterFlag(ownCodeFlag);
    return MachineInstrBuilder(function, instruction).setMIFlag(at.flags);
}

MachineInstrBuilder X86Emitter::build(Cursor &at, unsigned opcode, unsigned result)
{
    bool isRestored =
        result == names.RSP || opcode == names.POP64r || (names.readBy[result] & at.saved.registers);
    return build(at, opcode).addReg(result, getDefRegState(!isRestored));
}

Address X86Emitter::addressOf(MCSymbol *target, size_t offset)
{
    MachineOperand displacement = MachineOperand::CreateMCSymbol(target);
    displacement.setOffset(static_cast<int64_t>(offset));
    return {names.RIP, displacement};
}

Address X86Emitter::gotEntryOf(const MachineOperand &callee) const
{
    Address entry{names.RIP, callee};
    entry.displacement.clearParent();
    entry.displacement.setTargetFlags(names.gotEntryFlag);
    return entry;
}

void X86Emitter::noteStackMove(Cursor &at, int bytes)
{
    if (at.frame.baseRegister != dwarfStackPointer)
        return;
    at.frame.offset -= bytes;
    at.directive(MCCFIInstruction::createAdjustCfaOffset(nullptr, -bytes));
}

void X86Emitter::moveStack(Cursor &at, int bytes)
{
    if (bytes == 0)
        return;
    build(at, names.LEA64r, names.RSP) << offsetFrom(names.RSP, bytes);
    noteStackMove(at, bytes);
}

void X86Emitter::push(Cursor &at, Registers registers)
{
    for (unsigned index = 0; index <= ScratchCount; index++) {
        if (!(registers & bit(index)))
            continue;
        if (bit(index) == flagsBit)
            build(at, names.PUSHF64);
        else
            build(at, names.PUSH64r).addReg(names.scratch64[index]);
        noteStackMove(at, -wordSize);
    }
}

void X86Emitter::pop(Cursor &at, Registers registers)
{
    for (unsigned index = ScratchCount + 1; index-- > 0;) {
        if (!(registers & bit(index)))
            continue;
        if (bit(index) == flagsBit)
            build(at, names.POPF64);
        else
            build(at, names.POP64r, names.scratch64[index]);
        noteStackMove(at, wordSize);
    }
}

// Keeps the live ones of `clobbered` on the stack around `body`, which is told how far that has moved. Flags
// that are not among them come through unchanged.
void X86Emitter::preserving(Cursor &at, Registers clobbered, bool needsStack, function_ref<void(int)> body)
{
    Registers saved = clobbered & at.live;
    int skipped = saved || needsStack ? redZone : 0;
    moveStack(at, -skipped);
    push(at, saved);
    Saved outer = std::exchange(at.saved, {saved, skipped});
    body(skipped + wordSize * static_cast<int>(countPopulation(saved)));
    at.saved = outer;
    pop(at, saved);
    moveStack(at, skipped);
}

// Jumps out of the body of a preserving(), from the end of a stub.
void X86Emitter::leaveFor(Cursor &at, MCSymbol *target)
{
    pop(at, at.saved.registers);
    moveStack(at, at.saved.skipped);
    jump(at, When::Always, target);
}

} // namespace dbmbpf::x86
