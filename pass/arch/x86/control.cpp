#include "arch/x86/control.h"

#include "layout/control.h"
#include "layout/note.h"
#include "layout/symbols.h"

namespace dbmbpf::x86
{

// A field of the executable's thread-local struct control_thread_gates.
Address X86ControlEmitter::threadWord(size_t field)
{
    Address word = addressOf(symbol(SYMBOL_NAME(SYMBOL_THREAD_GATES)), field);
    word.base = 0;
    word.segment = names.FS;
    word.displacement.setTargetFlags(names.threadPointerOffsetFlag);
    return word;
}

// Sets the flags by the gate word less one of the thread's words. A library finds that word in `segment`, at
// the offset that the field `offsetField` of its struct control_module holds. If enough registers are free,
// the gate word stays in one, and a second comparison with `isGateLoaded` does not load it again.
void X86ControlEmitter::compareGate(InsertionPoint &at, function_ref<Address()> wordInExecutable,
                                    unsigned segment, size_t offsetField, bool isGateLoaded)
{
    Optional<unsigned> free = freeScratch(at.live);
    unsigned scratch = names.scratch64[free.value_or(R11)];
    Address gate = addressOf(symbol(SYMBOL_NAME(SYMBOL_GATE)));
    preserving(at, bit(free.value_or(R11)), false, [&](int) {
        if (inLibrary) {
            Address word{scratch, MachineOperand::CreateImm(0), segment};
            build(at, names.MOV64rm, scratch) << moduleField(offsetField);
            // A second register is worth using: the processor fuses a comparison with its branch, unless the
            // comparison's operand is relative to the instruction pointer.
            if (Optional<unsigned> second = freeScratch(at.live | bit(free.value_or(R11)))) {
                if (!isGateLoaded)
                    build(at, names.MOV64rm, names.scratch64[*second]) << gate;
                build(at, names.CMP64rm).addReg(names.scratch64[*second]) << word;
            } else {
                build(at, names.MOV64rm, scratch) << word;
                (build(at, names.CMP64mr) << gate).addReg(scratch);
            }
            return;
        }
        if (!isGateLoaded || !free)
            build(at, names.MOV64rm, scratch) << gate;
        build(at, names.CMP64rm).addReg(scratch) << wordInExecutable();
    });
}

void X86ControlEmitter::gate(InsertionPoint &at, MCSymbol *slowPath)
{
    compareGate(
        at, [&] { return threadWord(offsetof(control_thread_gates, idle)); }, names.FS,
        offsetof(control_module, idle_offset), false);
    branch(at, Above, slowPath);
}

void X86ControlEmitter::twinCheck(InsertionPoint &at, MCSymbol *slowPath)
{
    // The check word follows the executable's counters in each set.
    auto checkWord = [&] {
        Address word = addressOf(symbol("__stop_" NOTE_COUNTER_SECTION));
        word.segment = names.GS;
        return word;
    };
    compareGate(at, checkWord, names.GS, offsetof(control_module, check_offset), false);
    branch(at, NotEqual, slowPath);
}

void X86ControlEmitter::compareCountingWord(InsertionPoint &at)
{
    compareGate(
        at, [&] { return threadWord(offsetof(control_thread_gates, counting)); }, names.FS,
        offsetof(control_module, counting_offset), true);
}

void X86ControlEmitter::enterTwin(InsertionPoint &at, MCSymbol *twin)
{
    compareCountingWord(at);
    branch(at, Equal, twin);
}

void X86ControlEmitter::fallIntoTwin(InsertionPoint &at, MCSymbol *undecided)
{
    compareCountingWord(at);
    branch(at, NotEqual, undecided);
}

void X86ControlEmitter::loadArgument(InsertionPoint &at, unsigned reg, RuntimeArgument argument)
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
    case RuntimeArgument::FrameAddress:
        build(at, names.LEA64r, reg) << offsetFrom(*registers.getLLVMRegNum(at.unwind.baseRegister, true),
                                                   at.unwind.offset - static_cast<int64_t>(argument.value));
        break;
    case RuntimeArgument::CounterAddress:
        build(at, names.LEA64r, reg) << addressOf(argument.firstCounter, argument.value * wordSize);
        break;
    }
}

void X86ControlEmitter::callRuntime(InsertionPoint &at, StringRef entry, RuntimeArgument first,
                                    RuntimeArgument second)
{
    RegisterSet clobbered = (first.kind != RuntimeArgument::Nothing ? bit(R11) : 0) |
                            (second.kind != RuntimeArgument::Nothing ? bit(R10) | bit(R9) | bit(R8) : 0);
    preserving(at, clobbered, true, [&](int) {
        loadArgument(at, names.scratch64[R11], first);
        loadArgument(at, names.scratch64[R10], second);
        MachineInstrBuilder call = build(at, names.CALL64pcrel32).addSym(symbol(entry));
        // Tell the debug information which registers do not get their values back.
        for (RegisterSet lost = clobbered & ~at.live; lost; lost &= lost - 1)
            call.addReg(names.scratch64[countTrailingZeros(lost)], RegState::ImplicitDefine);
    });
}

void X86ControlEmitter::jump(InsertionPoint &at, When when, MCSymbol *target)
{
    if (when == When::Always)
        jumpTo(at, target);
    else
        branch(at, when == When::Counting ? NotEqual : Equal, target);
}

} // namespace dbmbpf::x86
