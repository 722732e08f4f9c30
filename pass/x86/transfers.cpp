// Indirect jumps, calls and returns in the twin.
#include "layout/transfers.h"
#include "layout/x86/cti_patches.h"

#include "x86/emitter.h"

namespace dbmbpf::x86
{

// Builds an instruction whose last operand is the target of an indirect call or jump.
void X86Emitter::useTarget(const MachineInstr &transfer, unsigned fromRegister, unsigned fromMemory,
                           function_ref<MachineInstrBuilder(unsigned)> start, int pushed)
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

void X86Emitter::skipUnlessCalling(Cursor &at, const MachineInstr &call, const MachineOperand &callee,
                                   MCSymbol *skip)
{
    unsigned scratch = freeScratch(at.live).value_or(call.readsRegister(names.scratch64[R10]) ? R11 : R10);
    unsigned address = names.scratch64[scratch];
    preserving(at, bit(scratch), false, [&](int pushed) {
        build(at, names.MOV64rm, address) << gotEntryOf(callee);
        useTarget(
            call, names.CMP64rr, names.CMP64rm,
            [&](unsigned opcode) { return build(at, opcode).addReg(address); }, pushed);
    });
    branch(at, NotEqual, skip);
}

// The stack has moved by `pushed` since the transfer's operands were right. The flags do not survive.
void X86Emitter::reportTarget(Cursor &at, const MachineInstr &transfer, int pushed, MCSymbol *caller)
{
    Registers clobbered = bit(R8) | bit(R9) | bit(R10) | bit(R11);
    bool returns = transfer.isReturn() && !transfer.isCall();
    unsigned target = names.scratch64[R11];
    // Whoever returns has no more use for what lies below the stack pointer.
    preserving(at, clobbered, !transfer.isReturn(), [&](int saved) {
        bool isOnTop = returns && pushed + saved == 0;
        if (!returns)
            useTarget(
                transfer, names.MOV64rr, names.MOV64rm,
                [&](unsigned opcode) { return build(at, opcode, target); }, pushed + saved);
        else if (!isOnTop)
            build(at, names.MOV64rm, target) << offsetFrom(names.RSP, pushed + saved);
        build(at, names.CALL64pcrel32)
            .addSym(symbol(isOnTop ? SYMBOL_NAME(SYMBOL_RETURN) : SYMBOL_NAME(SYMBOL_TRANSFER)));
        at.label(caller);
    });
}

// A switch that stands apart from its transfer.
void X86Emitter::writeSwitch(Cursor &at, TwinServices &twin, const MachineInstr &transfer,
                             SwitchLabels labels)
{
    if (!labels.patch)
        return;
    preserving(at, flagsBit, false, [&](int pushed) {
        MCContext &context = function.getContext();
        MCSymbol *on = context.createTempSymbol();
        MCSymbol *back = context.createTempSymbol();
        at.label(labels.patch);
        twin.printBefore(back, [on, back, &context](MCStreamer &out) {
            out.emitInt8(PATCH_TEST);
            out.emitValue(MCBinaryExpr::createSub(MCSymbolRefExpr::create(on, context),
                                                  MCSymbolRefExpr::create(back, context), context),
                          sizeof(int32_t));
        });
        twin.addStub([this, &transfer, pushed, labels, on, back](Cursor &stub) {
            stub.label(on);
            reportTarget(stub, transfer, pushed, labels.caller);
            jump(stub, When::Always, back);
        });
    });
}

void X86Emitter::switchedTransfer(Cursor &at, TwinServices &twin, MachineInstr *transfer, SwitchLabels labels)
{
    // A jump or return can be its own switch, which costs nothing while it is off.
    if (labels.patch && transfer->isBarrier() && transfer->getOpcode() != names.RETI64 &&
        !(at.live & flagsBit)) {
        at.label(labels.patch);
        at.block->insert(at.before, function.CloneMachineInstr(transfer));
        reportTarget(at, *transfer, 0, labels.caller);
    } else {
        writeSwitch(at, twin, *transfer, labels);
    }
    at.block->insert(at.before, transfer);
}

// The targets of a notrack jump have no landing mark.
MachineInstr *X86Emitter::jumpLike(const Cursor &at, const MachineInstr &jump, unsigned target)
{
    bool isTracked = jump.getOpcode() != names.JMP64r_NT && jump.getOpcode() != names.JMP64m_NT;
    const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
    return BuildMI(function, at.location, info.get(isTracked ? names.JMP64r : names.JMP64r_NT))
        .addReg(target);
}

void X86Emitter::translatedJump(Cursor &at, TwinServices &twin, const MachineInstr &jump, bool savesRegisters,
                                SwitchLabels labels)
{
    auto loadTarget = [&](unsigned reg, int pushed) {
        useTarget(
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
        switchedTransfer(at, twin, jumpLike(at, jump, target), labels);
        return;
    }
    for (const MachineOperand &operand : jump.explicit_operands())
        at.live |= operand.isReg() ? names.readBy[operand.getReg()] : 0;
    writeSwitch(at, twin, jump, labels);

    // This leaves the flags as they are.
    unsigned target = names.scratch64[RAX];
    unsigned distance = names.scratch64[RCX];
    moveStack(at, -redZone);
    push(at, bit(RAX) | bit(RCX));
    loadTarget(target, redZone + 2 * wordSize);
    build(at, names.MOV64rm, distance) << offsetFrom(target, -wordSize);
    build(at, names.LEA64r, target) << Address{target, MachineOperand::CreateImm(0), 0, distance};
    pop(at, bit(RCX));
    at.block->insert(at.before, jumpLike(at, jump, target));
    noteStackMove(at, redZone + wordSize);
}

void X86Emitter::landing(Cursor &at, MCSymbol *start, bool isMarked, MCSymbol *target)
{
    noteStackMove(at, -redZone - wordSize);
    at.label(start);
    if (isMarked)
        build(at, names.ENDBR64);
    at.saved = {bit(RAX), redZone};
    leaveFor(at, target);
}

// The distance is dressed as the operand of a movabs, which keeps disassemblers in step.
void X86Emitter::printTwinDistance(MCStreamer &out, MCSymbol *dormant, MCSymbol *twin, Align alignment)
{
    constexpr StringLiteral movabs = "\x48\xb8";
    constexpr uint8_t trap = 0xcc;
    MCContext &context = out.getContext();
    if (alignment > 1) {
        out.emitValueToAlignment(alignment.value(), trap);
        out.emitFill(offsetToAlignment(movabs.size() + wordSize, alignment), trap);
    }
    out.emitBytes(movabs);
    out.emitValue(MCBinaryExpr::createSub(MCSymbolRefExpr::create(twin, context),
                                          MCSymbolRefExpr::create(dormant, context), context),
                  wordSize);
}

} // namespace dbmbpf::x86
