// What all of dbmbpf's x86 sequences are made of: single instructions, addresses, and saving registers on the
// stack.
//
// Each emitter derives from SequenceBuilder. A builder holds only facts about the function, and all that
// changes is in the InsertionPoint, so several builders can work on one function.
#pragma once

#include "arch/x86/address.h"
#include "arch/x86/names.h"

#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/MC/MCContext.h>

namespace dbmbpf::x86
{

using namespace llvm;

constexpr int wordSize = 8;

// Condition codes, as the processor encodes them.
enum Condition : unsigned {
    Equal = 4,
    NotEqual = 5,
    Above = 7,
    Negative = 8
};

// A scratch register that is not live: rax if possible, and otherwise the last in Scratch. So the registers
// of the first arguments, whose values a debugger may still show, are taken last.
inline Optional<unsigned> freeScratch(RegisterSet live)
{
    RegisterSet free = ~live & allScratch;
    return free ? Optional(free & bit(RAX) ? RAX : Log2_32(free)) : None;
}

class SequenceBuilder
{
public:
    SequenceBuilder(MachineFunction &function, bool inLibrary);

protected:
    // These insert an instruction, to which the caller adds the remaining operands. Registers are in LLVM's
    // numbering.
    MachineInstrBuilder build(InsertionPoint &at, unsigned opcode);
    MachineInstrBuilder build(InsertionPoint &at, unsigned opcode, unsigned result);
    // Builds an instruction whose last operand is the target of `transfer`, an indirect call or jump. `start`
    // is given the opcode that fits the kind of operand, and adds the operands before it. `pushed` is how far
    // the stack pointer has moved down since the transfer's own operand was valid.
    void buildWithTarget(const MachineInstr &transfer, unsigned fromRegister, unsigned fromMemory,
                         function_ref<MachineInstrBuilder(unsigned)> start, int pushed);
    void jumpTo(InsertionPoint &at, MCSymbol *target) { build(at, names.JMP_1).addSym(target); }
    void branch(InsertionPoint &at, unsigned condition, MCSymbol *target)
    {
        build(at, names.JCC_1).addSym(target).addImm(condition);
    }

    MCSymbol *symbol(StringRef name) { return function.getContext().getOrCreateSymbol(name); }
    // These addresses are relative to the instruction pointer.
    Address addressOf(MCSymbol *label, size_t offset = 0);
    Address moduleField(size_t offset); // in struct control_module
    Address gotEntryOf(const MachineOperand &callee) const;

    // Saves the live registers among `clobbered` around `body`, which is told how far the stack pointer has
    // moved down. With `needsStack` the body may itself push or call. Saving and restoring change no flags.
    void preserving(InsertionPoint &at, RegisterSet clobbered, bool needsStack, function_ref<void(int)> body);
    // For a stub that was reached from within preserving(): undoes `at.saved`, and jumps away.
    void restoreAndJump(InsertionPoint &at, MCSymbol *target);
    // These three keep the unwind information right.
    void moveStack(InsertionPoint &at, int bytes);
    void push(InsertionPoint &at, RegisterSet registers);
    void pop(InsertionPoint &at, RegisterSet registers);
    // Tells the unwind information that `bytes` were added to the stack pointer.
    void describeStackMove(InsertionPoint &at, int bytes);

    MachineFunction &function;
    const Names &names;
    bool inLibrary;
    int redZone; // the bytes below the stack pointer that the function may be using, which a push must skip
};

} // namespace dbmbpf::x86
