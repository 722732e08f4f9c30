// dbmbpf's own instruction sequences. docs/architecture.md shows them and says why they are as they are.
#include "layout/control.h"
#include "layout/symbols.h"
#include "x86/names.h"

#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCStreamer.h>

using namespace llvm;

namespace dbmbpf::x86
{
namespace
{

constexpr int wordSize = 8;
constexpr int redZoneSize = 128;
constexpr unsigned dwarfStackPointer = 7;
enum Condition : unsigned {
    Equal = 4,
    NotEqual = 5,
    Above = 7
};

struct Address {
    unsigned base = 0;
    MachineOperand displacement = MachineOperand::CreateImm(0);
    unsigned segment = 0;
    unsigned index = 0;
};

const MachineInstrBuilder &operator<<(const MachineInstrBuilder &builder, const Address &address)
{
    return builder.addReg(address.base)
        .addImm(1)
        .addReg(address.index)
        .add(address.displacement)
        .addReg(address.segment);
}

Address offsetFrom(unsigned base, int64_t offset)
{
    return {base, MachineOperand::CreateImm(offset)};
}

Optional<unsigned> freeScratch(Registers live)
{
    Registers free = ~live & allScratch;
    return free ? Optional(countTrailingZeros(free)) : None;
}

// Only a function that makes no call keeps its variables below the stack pointer. Some conventions have it
// save vector registers, which go there too.
bool mayUseRedZone(const MachineFrameInfo &frame)
{
    auto isSavedBelowStack = [&](const CalleeSavedInfo &saved) {
        return -frame.getObjectOffset(saved.getFrameIdx()) >
               wordSize + static_cast<int64_t>(frame.getStackSize());
    };
    return !frame.adjustsStack() &&
           (frame.getObjectIndexEnd() > 0 || any_of(frame.getCalleeSavedInfo(), isSavedBelowStack));
}

class X86Emitter : public Emitter
{
public:
    X86Emitter(MachineFunction &function, bool inLibrary)
        : function(function), names(Names::get(function)), inLibrary(inLibrary),
          redZone(mayUseRedZone(function.getFrameInfo()) ? redZoneSize : 0)
    {
    }

    void loadCounterBases(Cursor &at, Registers bases, MCSymbol *slots) override;
    void count(Cursor &at, Counter counter, Change change) override;
    void add(Cursor &at, Counter counter, int amount) override;
    void gate(Cursor &at, MCSymbol *unsure) override;
    void twinGate(Cursor &at, MCSymbol *unsure, bool followsGate) override;
    void callRuntime(Cursor &at, StringRef entry, RuntimeArgument first, RuntimeArgument second) override;
    void jump(Cursor &at, When when, MCSymbol *target) override;
    void skipUnlessTaken(Cursor &at, const MachineInstr &transfer, MCSymbol *skip) override;
    void skipUnlessCalling(Cursor &at, const MachineInstr &call, const MachineOperand &callee,
                           MCSymbol *skip) override;
    void translatedJump(Cursor &at, const MachineInstr &jump) override;
    void printTwinDistance(MCStreamer &out, MCSymbol *dormant, MCSymbol *twin, Align alignment) override;

private:
    MachineInstrBuilder build(Cursor &at, unsigned opcode)
    {
        return BuildMI(*at.block, at.before, at.location, function.getSubtarget().getInstrInfo()->get(opcode))
            .setMIFlag(at.flags);
    }
    MachineInstrBuilder build(Cursor &at, unsigned opcode, unsigned result)
    {
        return build(at, opcode).addDef(result);
    }
    void branch(Cursor &at, unsigned condition, MCSymbol *target)
    {
        build(at, names.JCC_1).addSym(target).addImm(condition);
    }

    MCSymbol *symbol(StringRef name) { return function.getContext().getOrCreateSymbol(name); }
    Address addressOf(MCSymbol *target, size_t offset = 0);
    void loadCounterAddress(Cursor &at, unsigned reg, const Address &address);
    void changeCounter(Cursor &at, Counter counter, Registers operands,
                       function_ref<void(const Address &)> change);
    void compareGate(Cursor &at, size_t threadWord, size_t offsetField, bool isLoaded);
    void loadArgument(Cursor &at, unsigned reg, RuntimeArgument argument);
    void useTarget(const MachineInstr &transfer, unsigned fromRegister, unsigned fromMemory,
                   function_ref<MachineInstrBuilder(unsigned)> start, int pushed);
    void translatedJumpThroughStack(Cursor &at, const MachineInstr &jump);

    void moveStack(Cursor &at, int bytes);
    void noteStackMove(Cursor &at, int bytes);
    void push(Cursor &at, Registers registers);
    void pop(Cursor &at, Registers registers);
    void preserving(Cursor &at, Registers clobbered, bool needsStack, function_ref<void(int)> body);

    MachineFunction &function;
    const Names &names;
    bool inLibrary;
    int redZone; // the bytes below the stack pointer that the function may be using
};

Address X86Emitter::addressOf(MCSymbol *target, size_t offset)
{
    MachineOperand displacement = MachineOperand::CreateMCSymbol(target);
    displacement.setOffset(static_cast<int64_t>(offset));
    return {names.RIP, displacement};
}

void X86Emitter::loadCounterAddress(Cursor &at, unsigned reg, const Address &address)
{
    build(at, names.LEA64r, reg) << address;
    if (inLibrary)
        build(at, names.ADD64rm, reg).addReg(reg)
            << addressOf(symbol(SYMBOL_NAME(SYMBOL_MODULE)), offsetof(control_module, counter_shift));
}

void X86Emitter::loadCounterBases(Cursor &at, Registers bases, MCSymbol *slots)
{
    for (; bases; bases &= bases - 1)
        loadCounterAddress(at, names.scratch64[countTrailingZeros(bases)], addressOf(slots));
}

// `change` must be one instruction, which a signal handler cannot come between.
void X86Emitter::changeCounter(Cursor &at, Counter counter, Registers operands,
                               function_ref<void(const Address &)> change)
{
    unsigned scratch = freeScratch(at.live | operands).value_or(R11);

    preserving(at, flagsBit | (inLibrary && !at.bases ? bit(scratch) : 0), false, [&](int) {
        size_t offset = counter.slot * sizeof(uint64_t);
        Address slot = addressOf(counter.slots, offset);
        if (at.bases) {
            slot = offsetFrom(names.scratch64[countTrailingZeros(at.bases)], static_cast<int64_t>(offset));
        } else if (inLibrary) {
            loadCounterAddress(at, names.scratch64[scratch], slot);
            slot = {names.scratch64[scratch]};
        }
        slot.segment = names.GS;
        change(slot);
    });
}

void X86Emitter::add(Cursor &at, Counter counter, int amount)
{
    changeCounter(at, counter, 0, [&](const Address &slot) {
        if (amount == 1)
            build(at, names.INC64m) << slot;
        else
            (build(at, names.ADD64mi8) << slot).addImm(amount);
    });
}

void X86Emitter::count(Cursor &at, Counter counter, Change change)
{
    unsigned amount = change == Change::AddLength ? RDX : RCX;
    changeCounter(at, counter, bit(amount), [&](const Address &slot) {
        (build(at, change == Change::SubtractRepeats ? names.SUB64mr : names.ADD64mr) << slot)
            .addReg(names.scratch64[amount]);
    });
}

// Sets the flags as the gate less one of the thread's words. The gate stays in a register, if one is free.
void X86Emitter::compareGate(Cursor &at, size_t threadWord, size_t offsetField, bool isLoaded)
{
    Optional<unsigned> free = freeScratch(at.live);
    unsigned scratch = names.scratch64[free.value_or(R11)];
    Address gate = addressOf(symbol(SYMBOL_NAME(SYMBOL_GATE)));
    preserving(at, bit(free.value_or(R11)), false, [&](int) {
        if (inLibrary) {
            Address word{scratch, MachineOperand::CreateImm(0), names.FS};
            build(at, names.MOV64rm, scratch) << addressOf(symbol(SYMBOL_NAME(SYMBOL_MODULE)), offsetField);
            // A comparison fuses with its branch unless it is relative to the instruction pointer.
            if (Optional<unsigned> second = freeScratch(at.live | bit(free.value_or(R11)))) {
                if (!isLoaded)
                    build(at, names.MOV64rm, names.scratch64[*second]) << gate;
                build(at, names.CMP64rm).addReg(names.scratch64[*second]) << word;
            } else {
                build(at, names.MOV64rm, scratch) << word;
                (build(at, names.CMP64mr) << gate).addReg(scratch);
            }
            return;
        }
        Address word = addressOf(symbol(SYMBOL_NAME(SYMBOL_THREAD_GATES)), threadWord);
        word.base = 0;
        word.segment = names.FS;
        word.displacement.setTargetFlags(names.threadPointerOffsetFlag);
        if (!isLoaded || !free)
            build(at, names.MOV64rm, scratch) << gate;
        build(at, names.CMP64rm).addReg(scratch) << word;
    });
}

void X86Emitter::gate(Cursor &at, MCSymbol *unsure)
{
    compareGate(at, offsetof(control_thread_gates, idle), offsetof(control_module, idle_offset), false);
    branch(at, Above, unsure);
}

void X86Emitter::twinGate(Cursor &at, MCSymbol *unsure, bool followsGate)
{
    compareGate(at, offsetof(control_thread_gates, counting), offsetof(control_module, counting_offset),
                followsGate);
    branch(at, NotEqual, unsure);
}

void X86Emitter::loadArgument(Cursor &at, unsigned reg, RuntimeArgument argument)
{
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    switch (argument.kind) {
    case RuntimeArgument::Nothing:
        break;
    case RuntimeArgument::Constant:
        build(at, names.MOV64ri, reg).addImm(static_cast<int64_t>(argument.value));
        break;
    case RuntimeArgument::InRegister:
        build(at, names.MOV64rr, reg).addReg(argument.value);
        break;
    case RuntimeArgument::Frame:
        build(at, names.LEA64r, reg) << offsetFrom(*registers.getLLVMRegNum(at.frame.baseRegister, true),
                                                   at.frame.offset - static_cast<int64_t>(argument.value));
        break;
    case RuntimeArgument::Address:
        build(at, names.LEA64r, reg) << Address{names.RIP, MachineOperand::CreateGA(argument.global, 0)};
        break;
    }
}

void X86Emitter::callRuntime(Cursor &at, StringRef entry, RuntimeArgument first, RuntimeArgument second)
{
    Registers clobbered = (first.kind != RuntimeArgument::Nothing ? bit(R11) : 0) |
                          (second.kind != RuntimeArgument::Nothing ? bit(R10) | bit(R9) | bit(R8) : 0);
    preserving(at, clobbered, true, [&](int) {
        loadArgument(at, names.scratch64[R11], first);
        loadArgument(at, names.scratch64[R10], second);
        build(at, names.CALL64pcrel32).addSym(symbol(entry));
    });
}

void X86Emitter::jump(Cursor &at, When when, MCSymbol *target)
{
    if (when == When::Always)
        build(at, names.JMP_1).addSym(target);
    else
        branch(at, when == When::Counting ? NotEqual : Equal, target);
}

void X86Emitter::skipUnlessTaken(Cursor &at, const MachineInstr &transfer, MCSymbol *skip)
{
    // Conditions come in pairs of opposites.
    branch(at, transfer.getOperand(1).getImm() ^ 1, skip);
}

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
    Address gotEntry{names.RIP, callee};
    gotEntry.displacement.clearParent();
    gotEntry.displacement.setTargetFlags(names.gotEntryFlag);
    preserving(at, bit(scratch), false, [&](int pushed) {
        build(at, names.MOV64rm, address) << gotEntry;
        useTarget(
            call, names.CMP64rr, names.CMP64rm,
            [&](unsigned opcode) { return build(at, opcode).addReg(address); }, pushed);
    });
    branch(at, NotEqual, skip);
}

void X86Emitter::translatedJump(Cursor &at, const MachineInstr &jump)
{
    Optional<unsigned> scratch = freeScratch(at.live);
    if (!scratch || (at.live & flagsBit)) {
        translatedJumpThroughStack(at, jump);
        return;
    }
    unsigned target = names.scratch64[*scratch];
    if (jump.getDesc().getNumOperands() == AddressParts || jump.getOperand(0).getReg() != target)
        useTarget(
            jump, names.MOV64rr, names.MOV64rm, [&](unsigned opcode) { return build(at, opcode, target); },
            0);
    build(at, names.ADD64rm, target).addReg(target) << offsetFrom(target, -wordSize);
    build(at, names.JMP64r).addReg(target);
}

// With no register to spare, the target goes on the stack, and a return jumps there and pops it in one step.
void X86Emitter::translatedJumpThroughStack(Cursor &at, const MachineInstr &jump)
{
    unsigned target = names.scratch64[RAX];
    unsigned distance = names.scratch64[RCX];
    Registers borrowed = bit(RAX) | bit(RCX);
    moveStack(at, -redZone - wordSize);
    push(at, borrowed);
    useTarget(
        jump, names.MOV64rr, names.MOV64rm, [&](unsigned opcode) { return build(at, opcode, target); },
        redZone + 3 * wordSize);
    build(at, names.MOV64rm, distance) << offsetFrom(target, -wordSize);
    build(at, names.LEA64r, target) << Address{target, MachineOperand::CreateImm(0), 0, distance};
    (build(at, names.MOV64mr) << offsetFrom(names.RSP, int64_t{2} * wordSize)).addReg(target);
    pop(at, borrowed);
    build(at, names.RETI64).addImm(redZone);
    noteStackMove(at, redZone + wordSize);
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
    body(skipped + wordSize * static_cast<int>(countPopulation(saved)));
    pop(at, saved);
    moveStack(at, skipped);
}

} // namespace
} // namespace dbmbpf::x86

dbmbpf::Target dbmbpf::createX86Target(MachineFunction &function, bool inLibrary)
{
    return {x86::createInstructionSet(function, inLibrary),
            std::make_unique<x86::X86Emitter>(function, inLibrary)};
}
