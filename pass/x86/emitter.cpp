// Gates, and calls of the runtime.
#include "x86/emitter.h"

#include "layout/note.h"

namespace dbmbpf::x86
{

Address X86Emitter::threadWord(size_t field)
{
    Address word = addressOf(symbol(SYMBOL_NAME(SYMBOL_THREAD_GATES)), field);
    word.base = 0;
    word.segment = names.FS;
    word.displacement.setTargetFlags(names.threadPointerOffsetFlag);
    return word;
}

// Sets the flags as the gate less one of the thread's words. An executable knows that as `known`; a library
// finds it in the same segment, at the offset in a field of its module. The gate stays in a register, if one
// is free.
void X86Emitter::compareGate(Cursor &at, function_ref<Address()> known, unsigned segment, size_t offsetField,
                             bool isLoaded)
{
    Optional<unsigned> free = freeScratch(at.live);
    unsigned scratch = names.scratch64[free.value_or(R11)];
    Address gate = addressOf(symbol(SYMBOL_NAME(SYMBOL_GATE)));
    preserving(at, bit(free.value_or(R11)), false, [&](int) {
        if (inLibrary) {
            Address word{scratch, MachineOperand::CreateImm(0), segment};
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
        if (!isLoaded || !free)
            build(at, names.MOV64rm, scratch) << gate;
        build(at, names.CMP64rm).addReg(scratch) << known();
    });
}

void X86Emitter::gate(Cursor &at, MCSymbol *unsure)
{
    compareGate(
        at, [&] { return threadWord(offsetof(control_thread_gates, idle)); }, names.FS,
        offsetof(control_module, idle_offset), false);
    branch(at, Above, unsure);
}

void X86Emitter::twinGate(Cursor &at, MCSymbol *unsure)
{
    auto checkWord = [&] {
        Address word = addressOf(symbol("__stop_" NOTE_COUNTER_SECTION));
        word.segment = names.GS;
        return word;
    };
    compareGate(at, checkWord, names.GS, offsetof(control_module, check_offset), false);
    branch(at, NotEqual, unsure);
}

void X86Emitter::compareCountingWord(Cursor &at)
{
    compareGate(
        at, [&] { return threadWord(offsetof(control_thread_gates, counting)); }, names.FS,
        offsetof(control_module, counting_offset), true);
}

void X86Emitter::enterTwin(Cursor &at, MCSymbol *twin)
{
    compareCountingWord(at);
    branch(at, Equal, twin);
}

void X86Emitter::fallIntoTwin(Cursor &at, MCSymbol *stillUnsure)
{
    compareCountingWord(at);
    branch(at, NotEqual, stillUnsure);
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
    case RuntimeArgument::Slot:
        build(at, names.LEA64r, reg) << addressOf(argument.slots, argument.value * wordSize);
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
        MachineInstrBuilder call = build(at, names.CALL64pcrel32).addSym(symbol(entry));
        for (Registers lost = clobbered & ~at.live; lost; lost &= lost - 1)
            call.addReg(names.scratch64[countTrailingZeros(lost)], RegState::ImplicitDefine);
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

} // namespace dbmbpf::x86

dbmbpf::Target dbmbpf::createX86Target(llvm::MachineFunction &function, bool inLibrary)
{
    return {x86::createInstructionSet(function, inLibrary),
            std::make_unique<x86::X86Emitter>(function, inLibrary)};
}
