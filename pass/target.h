// All that the pass needs to know of an instruction set.
#pragma once

#include "frame.h"

#include <llvm/CodeGen/MachineBasicBlock.h>

#include <functional>
#include <memory>

namespace llvm
{
class MCStreamer;
} // namespace llvm

namespace dbmbpf
{

// A set of the few registers, the flags among them, that dbmbpf's own code may want to use.
using Registers = uint32_t;

// A set of the registers that addresses are made of, in the numbering of layout/trace.h.
using AddressRegisters = uint32_t;

struct AddressFlow {
    AddressRegisters needs = 0;   // for the instruction's own addresses
    AddressRegisters sources = 0; // if a trace's reader knows these,
    AddressRegisters derives = 0; // it knows these afterwards
    AddressRegisters destroys = 0;
    AddressRegisters narrows = 0; // of those two, the ones whose upper half is 0 afterwards
};

// A gather, a scatter, or another access that touches only the elements that a mask selects.
struct MaskedAccess {
    unsigned elements; // in memory, at most
    bool isFull;       // the mask always selects all
};

class InstructionSet
{
public:
    virtual ~InstructionSet() = default;

    // Which of the Registers a read of `reg` needs, and which a write to it wholly replaces.
    virtual Registers readBy(llvm::MCRegister reg) const = 0;
    virtual Registers replacedBy(llvm::MCRegister reg) const = 0;
    // Those of which some part survives a call.
    virtual Registers keptBy(const uint32_t *registerMask) const = 0;

    // What a counter costs where these registers are live; 1 if nothing has to be saved.
    virtual unsigned counterCost(Registers live) const = 0;
    // Likewise for a gate, or 0 if none can stand there.
    virtual unsigned gateCost(Registers live) const = 0;
    // Those that could hold the counters' address, the best last.
    virtual Registers counterBaseRegisters() const = 0;
    virtual bool canLoadBase(Registers live) const = 0;
    // Whether a counter takes more instructions without that.
    virtual bool baseShortensCounters() const = 0;

    // An instruction that must stay first at the target of an indirect jump.
    virtual bool isLandingMark(const llvm::MachineInstr &instruction) const = 0;
    // For an instruction that repeats by a count in a register: how many bytes into it that part starts.
    virtual llvm::Optional<unsigned> repeatsAt(const llvm::MachineInstr &instruction) const = 0;
    virtual llvm::Optional<MaskedAccess> maskedAccess(const llvm::MachineInstr &instruction) const = 0;
    // Whether its address alone tells the stack from globals and from the rest.
    virtual bool addressShowsStorage(const llvm::MachineInstr &instruction) const = 0;
    // How many instructions it will be, or None if that is known only after the link, or as it runs.
    virtual llvm::Optional<unsigned> sizeOf(const llvm::MachineInstr &instruction) const = 0;
    // A return, or a jump or call through a pointer.
    virtual bool transfersIndirectly(const llvm::MachineInstr &instruction) const = 0;
    virtual bool usesCounterSegment(const llvm::MachineInstr &instruction) const = 0;
    virtual llvm::MCRegister thirdArgument() const = 0;
    // Whether an instruction only fetches a pointer: into a register, or to jump there.
    virtual bool fetchesPointer(const llvm::MachineInstr &instruction) const = 0;
    // The displacement in the address that an instruction loads from.
    virtual llvm::MachineOperand &displacement(llvm::MachineInstr &load) const = 0;

    virtual AddressFlow addressFlow(const llvm::MachineInstr &instruction) const = 0;
    // Those that are live on the way in.
    virtual AddressRegisters addressRegistersAt(const llvm::MachineBasicBlock &block) const = 0;
    virtual AddressRegisters lengthArguments() const = 0;
    virtual AddressRegisters repeatCount() const = 0;
};

// What the innermost of dbmbpf's sequences keeps on the stack.
struct Saved {
    Registers registers = 0;
    int skipped = 0; // bytes, before those
};

// Among an instruction's flags for the printer, tells dbmbpf's own code from the program's.
constexpr uint8_t ownCodeFlag = 0x80;

// Where dbmbpf's own code goes, and what it must leave as it is.
struct Cursor {
    llvm::MachineBasicBlock *block = nullptr;
    llvm::MachineBasicBlock::iterator before;
    Registers live = 0;
    Registers bases = 0; // those of the live ones that hold the counters' address
    Frame frame;
    Saved saved;
    llvm::DebugLoc location;
    llvm::MachineInstr::MIFlag flags = llvm::MachineInstr::NoFlags;

    llvm::MachineInstr &label(llvm::MCSymbol *symbol) const;
    void directive(const llvm::MCCFIInstruction &directive) const;
};

// What only the twin has.
class TwinServices
{
public:
    virtual ~TwinServices() = default;
    // Writes rarely run code later, in the state that the cursor is in now.
    virtual void addStub(std::function<void(Cursor &)> write) = 0;
    // Prints bytes that no machine instruction can express.
    virtual void printBefore(llvm::MCSymbol *label, std::function<void(llvm::MCStreamer &)> print) = 0;
};

struct Counter {
    llvm::MCSymbol *slots;
    unsigned slot;
};

// A subtraction from a lane of the clock, and a call of the runtime if that leaves it negative.
struct Charge {
    unsigned face; // these two are numbered as slots
    unsigned lane;
    int instructions;
    llvm::Optional<uint64_t> place; // a clock_place; without one the lane is not checked
    bool isFirst = false;           // before the counter changes
    llvm::MCSymbol *numberEnd = nullptr;
    llvm::MCSymbol *traced = nullptr; // where to go on if the runtime says to trace
};

// See layout/trace.h.
struct Capture {
    unsigned step; // before this one, or at the block's end
    unsigned reg;
    const llvm::MachineOperand *callee = nullptr;
    bool isNarrow = false;

    int size() const { return isNarrow ? sizeof(uint32_t) : sizeof(uint64_t); }
};

struct Record {
    unsigned step = 0;
    unsigned number = 0;
    uint8_t tag = 0;
    Registers holders = 0; // if it has captures at later steps, those that are free until the last
    llvm::SmallVector<Capture, 2> captures;
};

struct RecordPlace {
    const Record &record;
    llvm::MCSymbol *firstTwin;
    llvm::MCSymbol *untraced; // where to go on if the thread is not to trace; null in mid-block
    const llvm::MachineInstr *next;
};

enum class Change {
    AddRepeats,
    SubtractRepeats,
    AddLength, // the third argument of a call
};

struct RuntimeArgument {
    enum Kind {
        Nothing,
        Constant,
        InRegister,
        Frame,
        Slot
    } kind = Nothing;
    uint64_t value = 0; // the constant, the register, how much deeper than the frame, or the slot
    llvm::MCSymbol *slots = nullptr;
};

// Null for a transfer without a switch.
struct SwitchLabels {
    llvm::MCSymbol *patch = nullptr;
    llvm::MCSymbol *caller = nullptr;
};

// About the last runtime call's answer.
enum class When {
    Always,
    Counting,
    Dormant,
};

class Emitter
{
public:
    virtual ~Emitter() = default;

    virtual void loadCounterBases(Cursor &at, Registers bases, llvm::MCSymbol *slots) = 0;
    virtual void count(Cursor &at, Counter counter, Change change) = 0;
    // Adds the elements that a masked access is about to touch.
    virtual void countElements(Cursor &at, Counter counter, const llvm::MachineInstr &access) = 0;
    virtual void add(Cursor &at, Counter counter, int amount) = 0;
    // The amount may be 0.
    virtual void addAndCharge(Cursor &at, TwinServices &twin, Counter counter, int amount,
                              const Charge &charge) = 0;
    // Goes on in the dormant body if that is surely right, and otherwise to `unsure`.
    virtual void gate(Cursor &at, llvm::MCSymbol *unsure) = 0;
    // Goes on in the twin if that is surely right, and otherwise to `unsure`.
    virtual void twinGate(Cursor &at, llvm::MCSymbol *unsure) = 0;
    // At a gate's `unsure`: jumps to `twin` if that is surely right.
    virtual void enterTwin(Cursor &at, llvm::MCSymbol *twin) = 0;
    // The same, where the twin follows: jumps to `stillUnsure` if not.
    virtual void fallIntoTwin(Cursor &at, llvm::MCSymbol *stillUnsure) = 0;
    // `entry` is one of those in layout/symbols.h.
    virtual void callRuntime(Cursor &at, llvm::StringRef entry, RuntimeArgument first = {},
                             RuntimeArgument second = {}) = 0;
    virtual void nop(Cursor &at) = 0;
    virtual void jump(Cursor &at, When when, llvm::MCSymbol *target) = 0;

    // Jumps to `skip` unless a conditional branch or tail call is about to be taken.
    virtual void skipUnlessTaken(Cursor &at, const llvm::MachineInstr &transfer, llvm::MCSymbol *skip) = 0;
    // Jumps to `skip` unless a call through a pointer is about to go to `function`.
    virtual void skipUnlessCalling(Cursor &at, const llvm::MachineInstr &call,
                                   const llvm::MachineOperand &function, llvm::MCSymbol *skip) = 0;

    // Writes an indirect transfer with its switch (layout/transfers.h). `transfer` is in no block yet.
    virtual void switchedTransfer(Cursor &at, TwinServices &twin, llvm::MachineInstr *transfer,
                                  SwitchLabels labels) = 0;
    // An indirect jump in the twin gets a dormant address, and finds the way to its twin just before it.
    // If any such jump of a function has no register to work in, all save registers on the stack, and the
    // way leads to a landing that restores them.
    virtual void translatedJump(Cursor &at, TwinServices &twin, const llvm::MachineInstr &jump,
                                bool savesRegisters, SwitchLabels labels) = 0;
    // It `isMarked` if its target starts with a landing mark.
    virtual void landing(Cursor &at, llvm::MCSymbol *start, bool isMarked, llvm::MCSymbol *target) = 0;
    virtual void printTwinDistance(llvm::MCStreamer &out, llvm::MCSymbol *dormant, llvm::MCSymbol *twin,
                                   llvm::Align alignment) = 0;

    virtual void crossIfTracing(Cursor &at, TwinServices &twin, llvm::MCSymbol *traced) = 0;
    // Writes the captures at its own step too. Returns the register that holds it for any others.
    virtual Registers startRecord(Cursor &at, TwinServices &twin, const RecordPlace &place) = 0;
    virtual void capture(Cursor &at, const Record &record, const Capture &capture, Registers holder) = 0;
};

// One function's view of the target.
struct Target {
    std::unique_ptr<InstructionSet> instructions;
    std::unique_ptr<Emitter> emitter;
};

// `inLibrary` code cannot use the executable's thread-local storage, or assume that it lies beside its
// counters.
Target createX86Target(llvm::MachineFunction &function, bool inLibrary);

} // namespace dbmbpf
