#include "arch/x86/builder.h"

#include "layout/control.h"
#include "layout/symbols.h"

#include <llvm/CodeGen/MachineFrameInfo.h>

namespace dbmbpf::x86
{

constexpr int redZoneSize = 128;
constexpr unsigned dwarfStackPointer = 7;

// The red zone is the 128 bytes below the stack pointer, which only a function that makes no call may use. It
// keeps its variables there, and under some calling conventions also the vector registers that it saves.
static bool mayUseRedZone(const MachineFrameInfo &frame)
{
    auto isSavedBelowStack = [&](const CalleeSavedInfo &saved) {
        return -frame.getObjectOffset(saved.getFrameIdx()) >
               wordSize + static_cast<int64_t>(frame.getStackSize());
    };
    return !frame.adjustsStack() &&
           (frame.getObjectIndexEnd() > 0 || any_of(frame.getCalleeSavedInfo(), isSavedBelowStack));
}

SequenceBuilder::SequenceBuilder(MachineFunction &function, bool inLibrary)
    : function(function), names(Names::get(function)), inLibrary(inLibrary),
      redZone(mayUseRedZone(function.getFrameInfo()) ? redZoneSize : 0)
{
}

// This late, only debug information depends on which registers an instruction is said to write: it drops a
// variable whose register is written. So instructions get no implicit operands.
MachineInstrBuilder SequenceBuilder::build(InsertionPoint &at, unsigned opcode)
{
    MachineInstr *instruction = function.CreateMachineInstr(
        function.getSubtarget().getInstrInfo()->get(opcode), at.location, /*NoImplicit=*/true);
    at.block->insert(at.before, instruction);
    instruction->setAsmPrinterFlag(ownCodeFlag);
    return MachineInstrBuilder(function, instruction).setMIFlag(at.flags);
}

MachineInstrBuilder SequenceBuilder::build(InsertionPoint &at, unsigned opcode, unsigned result)
{
    // For the same reason, a register that will get its value back is not marked as written.
    bool isRestored =
        result == names.RSP || opcode == names.POP64r || (names.containing[result] & at.saved.registers);
    return build(at, opcode).addReg(result, getDefRegState(!isRestored));
}

Address SequenceBuilder::addressOf(MCSymbol *label, size_t offset)
{
    MachineOperand displacement = MachineOperand::CreateMCSymbol(label);
    displacement.setOffset(static_cast<int64_t>(offset));
    return {names.RIP, displacement};
}

Address SequenceBuilder::moduleField(size_t offset)
{
    return addressOf(symbol(SYMBOL_NAME(SYMBOL_MODULE)), offset);
}

Address SequenceBuilder::gotEntryOf(const MachineOperand &callee) const
{
    Address entry{names.RIP, callee};
    entry.displacement.clearParent();
    entry.displacement.setTargetFlags(names.gotEntryFlag);
    return entry;
}

void SequenceBuilder::buildWithTarget(const MachineInstr &transfer, unsigned fromRegister,
                                      unsigned fromMemory, function_ref<MachineInstrBuilder(unsigned)> start,
                                      int pushed)
{
    if (transfer.getDesc().getNumOperands() < AddressParts) {
        start(fromRegister).addReg(transfer.getOperand(0).getReg());
        return;
    }
    MachineInstrBuilder builder = start(fromMemory);
    for (unsigned part = 0; part < AddressParts; part++) {
        MachineOperand operand = transfer.getOperand(part);
        if (part == Displacement && transfer.getOperand(Base).getReg() == names.RSP)
            builder.addImm(operand.getImm() + pushed);
        else
            builder.add(operand);
    }
}

void SequenceBuilder::describeStackMove(InsertionPoint &at, int bytes)
{
    if (at.unwind.baseRegister != dwarfStackPointer)
        return;
    at.unwind.offset -= bytes;
    at.directive(MCCFIInstruction::createAdjustCfaOffset(nullptr, -bytes));
}

void SequenceBuilder::moveStack(InsertionPoint &at, int bytes)
{
    if (bytes == 0)
        return;
    // Unlike add and sub, lea keeps the flags.
    build(at, names.LEA64r, names.RSP) << offsetFrom(names.RSP, bytes);
    describeStackMove(at, bytes);
}

void SequenceBuilder::push(InsertionPoint &at, RegisterSet registers)
{
    for (unsigned index = 0; index <= ScratchCount; index++) {
        if (!(registers & bit(index)))
            continue;
        if (bit(index) == flagsBit)
            build(at, names.PUSHF64);
        else
            build(at, names.PUSH64r).addReg(names.scratch64[index]);
        describeStackMove(at, -wordSize);
    }
}

void SequenceBuilder::pop(InsertionPoint &at, RegisterSet registers)
{
    for (unsigned index = ScratchCount + 1; index-- > 0;) {
        if (!(registers & bit(index)))
            continue;
        if (bit(index) == flagsBit)
            build(at, names.POPF64);
        else
            build(at, names.POP64r, names.scratch64[index]);
        describeStackMove(at, wordSize);
    }
}

void SequenceBuilder::preserving(InsertionPoint &at, RegisterSet clobbered, bool needsStack,
                                 function_ref<void(int)> body)
{
    RegisterSet saved = clobbered & at.live;
    int skipped = saved || needsStack ? redZone : 0;
    moveStack(at, -skipped);
    push(at, saved);
    SavedState outer = std::exchange(at.saved, {saved, skipped});
    body(skipped + wordSize * static_cast<int>(countPopulation(saved)));
    at.saved = outer;
    pop(at, saved);
    moveStack(at, skipped);
}

void SequenceBuilder::restoreAndJump(InsertionPoint &at, MCSymbol *target)
{
    pop(at, at.saved.registers);
    moveStack(at, at.saved.skippedBytes);
    jumpTo(at, target);
}

} // namespace dbmbpf::x86
