// All that the pass needs to know of an instruction set. Only x86/, which implements it, knows more.
//
// It has three parts:
// - InstructionSet answers questions about the machine instructions of one function.
// - The emitters insert dbmbpf's own sequences into one function. Each sequence keeps the registers that are
//   live at its insertion point, on the stack if need be, and keeps the unwind information right.
// - The functions in namespace `arch` answer questions about IR and about inline assembly. They are bound
//   when the plugin is linked: like the runtime, a plugin is built for one instruction set.
#pragma once

#include "arch/insertion_point.h"
#include "arch/trace.h"

#include <memory>

namespace llvm
{
class TargetMachine;
} // namespace llvm

namespace dbmbpf
{

// A gather, a scatter, or another access that touches only the elements that a mask selects.
struct MaskedAccess {
    unsigned elements; // how many the memory operand has
    bool isFull;       // the mask is known to select all of them
};

class InstructionSet
{
public:
    virtual ~InstructionSet() = default;

    // The register of a RegisterSet that `reg` is a part of, if any.
    virtual RegisterSet containing(llvm::MCRegister reg) const = 0;
    // The same, but empty if a write to `reg` keeps some of that register's old value.
    virtual RegisterSet replacedBy(llvm::MCRegister reg) const = 0;
    // The registers of which at least a part survives a call that has this mask.
    virtual RegisterSet keptBy(const uint32_t *registerMask) const = 0;

    // What a counter costs where `live` must be kept: 1 if nothing has to be saved, and otherwise more.
    virtual unsigned counterCost(RegisterSet live) const = 0;
    // The same for a gate, a check or a call of the runtime; 0 if none can stand there.
    virtual unsigned gateCost(RegisterSet live) const = 0;

    // The registers that could be a counter pointer (plan/counter_pointers.h). Higher bits are the better
    // choice.
    virtual RegisterSet counterPointerRegisters() const = 0;
    // Whether a counter pointer can be loaded without changing any of `live`.
    virtual bool canLoadPointer(RegisterSet live) const = 0;
    // Whether a counter takes fewer instructions with a counter pointer than without.
    virtual bool pointerShortensCounters() const = 0;

    // A target mark is an instruction that must come first wherever an indirect jump or call arrives, if the
    // processor enforces control-flow integrity.
    virtual bool isTargetMark(const llvm::MachineInstr &instruction) const = 0;
    // For an instruction that repeats by a count in a register: the offset in bytes of the part that repeats,
    // which is not 0 only within inline assembly. None for any other instruction.
    virtual llvm::Optional<unsigned> repeatsAt(const llvm::MachineInstr &instruction) const = 0;
    virtual llvm::Optional<MaskedAccess> maskedAccess(const llvm::MachineInstr &instruction) const = 0;
    // Whether a reader of the instruction's bytes can tell that it goes to the stack or to a global.
    virtual bool addressShowsStorage(const llvm::MachineInstr &instruction) const = 0;
    // Whether the instruction may use the counter base: the register that selects a thread's set of counters.
    virtual bool usesCounterBase(const llvm::MachineInstr &instruction) const = 0;
    // Whether an instruction does nothing but load a pointer, into a register or as a jump's target.
    virtual bool fetchesPointer(const llvm::MachineInstr &instruction) const = 0;
    // The operand that holds the constant part of the address that an instruction loads from.
    virtual llvm::MachineOperand &displacement(llvm::MachineInstr &load) const = 0;

    // The rest serves only the instruction clock, the trace body and target sites.

    // How many instructions it will be, or None if that is known only after the link, or as it runs.
    virtual llvm::Optional<unsigned> sizeOf(const llvm::MachineInstr &instruction) const = 0;
    // A return, or a jump or call through a pointer.
    virtual bool transfersIndirectly(const llvm::MachineInstr &instruction) const = 0;
    virtual AddressFlow addressFlow(const llvm::MachineInstr &instruction) const = 0;
    // Those that are live at the block's start.
    virtual AddressRegisters addressRegistersAt(const llvm::MachineBasicBlock &block) const = 0;
    virtual AddressRegisters lengthArguments() const = 0;
    virtual AddressRegisters repeatCount() const = 0;
};

struct RuntimeArgument {
    enum Kind {
        Nothing,
        Constant,      // `value`
        InRegister,    // what LLVM's register number `value` holds
        FrameAddress,  // the function's frame address, less `value`
        CounterAddress // the address of counter number `value` from `firstCounter`
    } kind = Nothing;
    uint64_t value = 0;
    llvm::MCSymbol *firstCounter = nullptr;
};

// The condition of a jump. A call of the runtime answers in which body the thread is to go on, and the last
// two test that answer.
enum class When {
    Always,
    Counting,
    Dormant,
};

// The sequences that decide in which body a thread runs. layout/control.h says what they compare.
class ControlEmitter
{
public:
    virtual ~ControlEmitter() = default;

    // A gate or a check in the dormant body. Falls through if the thread is surely not counting, and
    // otherwise jumps to `slowPath`.
    virtual void gate(InsertionPoint &at, llvm::MCSymbol *slowPath) = 0;
    // A check in the twin. Falls through if the thread is surely still counting, and otherwise jumps to
    // `slowPath`.
    virtual void twinCheck(InsertionPoint &at, llvm::MCSymbol *slowPath) = 0;
    // Jumps to `twin` if the thread is surely counting. It must come first on the slow path of a gate(),
    // since it uses what that left in a register.
    virtual void enterTwin(InsertionPoint &at, llvm::MCSymbol *twin) = 0;
    // The same test, for where the twin follows: jumps to `undecided` unless the thread is surely counting.
    virtual void fallIntoTwin(InsertionPoint &at, llvm::MCSymbol *undecided) = 0;
    // `entry` is one of the entry points in layout/symbols.h. The condition flags must not be live.
    virtual void callRuntime(InsertionPoint &at, llvm::StringRef entry, RuntimeArgument first = {},
                             RuntimeArgument second = {}) = 0;
    virtual void jump(InsertionPoint &at, When when, llvm::MCSymbol *target) = 0;
    virtual void nop(InsertionPoint &at) = 0;
};

struct Counter {
    llvm::MCSymbol *first; // the label of the function's first counter
    unsigned index;
};

enum class LengthChange {
    AddRepeats, // the count of an instruction that repeats: see InstructionSet::repeatsAt()
    SubtractRepeats,
    AddLength, // the third argument of the call that follows
};

// The sequences that change a counter in the thread's current set.
class CounterEmitter
{
public:
    virtual ~CounterEmitter() = default;

    // Puts the address of the function's counters in each of `pointers`.
    virtual void loadPointers(InsertionPoint &at, RegisterSet pointers, llvm::MCSymbol *firstCounter) = 0;
    // `amount` must fit in a signed byte.
    virtual void add(InsertionPoint &at, Counter counter, int amount) = 0;
    virtual void countLength(InsertionPoint &at, Counter counter, LengthChange change) = 0;
    // Adds the number of elements that a masked access is about to touch.
    virtual void countElements(InsertionPoint &at, Counter counter, const llvm::MachineInstr &access) = 0;

    // Jumps to `skip` unless a conditional branch or tail call is about to be taken.
    virtual void skipUnlessTaken(InsertionPoint &at, const llvm::MachineInstr &transfer,
                                 llvm::MCSymbol *skip) = 0;
    // Jumps to `skip` unless a call through a pointer is about to go to `callee`.
    virtual void skipUnlessCalling(InsertionPoint &at, const llvm::MachineInstr &call,
                                   const llvm::MachineOperand &callee, llvm::MCSymbol *skip) = 0;
};

// Keeps a thread in the twin when an indirect jump's target is an address in the dormant body. The distance
// from each such target to its twin is stored just before the target, and the twin's jump adds it.
//
// If any such jump of a function has no free register to add in, all of them save one on the stack. The
// distances then lead to stubs that restore it.
class TranslatedJumpEmitter
{
public:
    virtual ~TranslatedJumpEmitter() = default;

    // Inserts the twin's version of `jump`.
    virtual void translatedJump(InsertionPoint &at, DeferredOutput &deferred, const llvm::MachineInstr &jump,
                                bool savesRegisters, PatchLabels labels) = 0;
    // Inserts the stub at `start` that restores what such a jump saved, and goes on to `target`.
    virtual void restoreStub(InsertionPoint &at, llvm::MCSymbol *start, bool needsTargetMark,
                             llvm::MCSymbol *target) = 0;
    // Prints the distance from `dormant` to `twin`, with padding before it so that its end has `alignment`.
    virtual void printTwinDistance(llvm::MCStreamer &out, llvm::MCSymbol *dormant, llvm::MCSymbol *twin,
                                   llvm::Align alignment) = 0;
};

// The instruction set's objects for one function.
struct Arch {
    std::unique_ptr<InstructionSet> instructions;
    std::unique_ptr<ControlEmitter> control;
    std::unique_ptr<CounterEmitter> counters;
    std::unique_ptr<TranslatedJumpEmitter> jumps;
    std::unique_ptr<TraceEmitter> trace;
};

namespace arch
{

// Code `inLibrary` cannot use the executable's thread-local storage. It also has to add the shift that the
// runtime gave its module to the address of a counter.
Arch forFunction(llvm::MachineFunction &function, bool inLibrary);

// Why no function that is compiled for this machine can be counted, as an error message; or null.
const char *findObstacle(const llvm::TargetMachine &machine);
// Whether the function has a calling convention or a hardening that dbmbpf's sequences would break.
bool hasUnusualConvention(const llvm::Function &function);
// Whether a symbol is a thunk that the code generator calls in place of an indirect call.
bool isIndirectCallThunk(llvm::StringRef symbol);
// Whether a symbol is the compiler's own function for finding out the processor's features.
bool isFeatureProbe(llvm::StringRef symbol);
// Whether the system call of this number makes a new process or thread.
bool isForkSystemCall(uint64_t number);

// The constraint by which inline assembly says that it changes the condition flags.
llvm::StringRef flagsClobber();
// Whether inline assembly starts with a system call instruction.
bool startsWithSystemCall(llvm::StringRef assembly);
// Whether inline assembly may end the thread, block, or jump away.
bool mayLeaveThrough(llvm::StringRef assembly);

} // namespace arch

} // namespace dbmbpf
