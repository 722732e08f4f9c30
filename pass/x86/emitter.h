// dbmbpf's own instruction sequences. docs/architecture.md shows them and says why they are as they are.
#pragma once

#include "layout/control.h"
#include "layout/symbols.h"
#include "x86/names.h"

#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCStreamer.h>

namespace dbmbpf::x86
{

using namespace llvm;

constexpr int wordSize = 8;
constexpr int redZoneSize = 128;
constexpr unsigned dwarfStackPointer = 7;
enum Condition : unsigned {
    Equal = 4,
    NotEqual = 5,
    Above = 7,
    Negative = 8
};

struct Address {
    unsigned base = 0;
    MachineOperand displacement = MachineOperand::CreateImm(0);
    unsigned segment = 0;
    unsigned index = 0;
};

inline const MachineInstrBuilder &operator<<(const MachineInstrBuilder &builder, const Address &address)
{
    return builder.addReg(address.base)
        .addImm(1)
        .addReg(address.index)
        .add(address.displacement)
        .addReg(address.segment);
}

inline Address offsetFrom(unsigned base, int64_t offset)
{
    return {base, MachineOperand::CreateImm(offset)};
}

// Those of arguments come last, since a debugger may still show what they hold.
inline Optional<unsigned> freeScratch(Registers live)
{
    Registers free = ~live & allScratch;
    return free ? Optional(free & bit(RAX) ? RAX : Log2_32(free)) : None;
}

class X86Emitter : public Emitter
{
public:
    X86Emitter(MachineFunction &function, bool inLibrary);

    void loadCounterBases(Cursor &at, Registers bases, MCSymbol *slots) override;
    void count(Cursor &at, Counter counter, Change change) override;
    void countElements(Cursor &at, Counter counter, const MachineInstr &access) override;
    void add(Cursor &at, Counter counter, int amount) override;
    void addAndCharge(Cursor &at, TwinServices &twin, Counter counter, int amount,
                      const Charge &charge) override;
    void gate(Cursor &at, MCSymbol *unsure) override;
    void twinGate(Cursor &at, MCSymbol *unsure) override;
    void enterTwin(Cursor &at, MCSymbol *twin) override;
    void fallIntoTwin(Cursor &at, MCSymbol *stillUnsure) override;
    void callRuntime(Cursor &at, StringRef entry, RuntimeArgument first, RuntimeArgument second) override;
    void nop(Cursor &at) override { build(at, names.NOOP); }
    void jump(Cursor &at, When when, MCSymbol *target) override;
    void skipUnlessTaken(Cursor &at, const MachineInstr &transfer, MCSymbol *skip) override;
    void skipUnlessCalling(Cursor &at, const MachineInstr &call, const MachineOperand &callee,
                           MCSymbol *skip) override;
    void switchedTransfer(Cursor &at, TwinServices &twin, MachineInstr *transfer,
                          SwitchLabels labels) override;
    void translatedJump(Cursor &at, TwinServices &twin, const MachineInstr &jump, bool savesRegisters,
                        SwitchLabels labels) override;
    void landing(Cursor &at, MCSymbol *start, bool isMarked, MCSymbol *target) override;
    void printTwinDistance(MCStreamer &out, MCSymbol *dormant, MCSymbol *twin, Align alignment) override;
    void crossIfTracing(Cursor &at, TwinServices &twin, MCSymbol *traced) override;
    Registers startRecord(Cursor &at, TwinServices &twin, const RecordPlace &place) override;
    void capture(Cursor &at, const Record &record, const Capture &capture, Registers holder) override;

private:
    MachineInstrBuilder build(Cursor &at, unsigned opcode);
    MachineInstrBuilder build(Cursor &at, unsigned opcode, unsigned result);
    void branch(Cursor &at, unsigned condition, MCSymbol *target)
    {
        build(at, names.JCC_1).addSym(target).addImm(condition);
    }

    MCSymbol *symbol(StringRef name) { return function.getContext().getOrCreateSymbol(name); }
    Address addressOf(MCSymbol *target, size_t offset = 0);
    void loadCounterAddress(Cursor &at, unsigned reg, const Address &address);
    void changeCounter(Cursor &at, Counter counter, Registers operands,
                       function_ref<void(const Address &)> change);
    void addTo(Cursor &at, const Address &slot, int amount);
    void chargeLane(Cursor &at, TwinServices &twin, MCSymbol *slots, const Address &lane,
                    const Charge &charge);
    Address threadWord(size_t field);
    void compareGate(Cursor &at, function_ref<Address()> known, unsigned segment, size_t offsetField,
                     bool isLoaded);
    void compareCountingWord(Cursor &at);
    void loadArgument(Cursor &at, unsigned reg, RuntimeArgument argument);
    void useTarget(const MachineInstr &transfer, unsigned fromRegister, unsigned fromMemory,
                   function_ref<MachineInstrBuilder(unsigned)> start, int pushed);
    void writeSwitch(Cursor &at, TwinServices &twin, const MachineInstr &transfer, SwitchLabels labels);
    MachineInstr *jumpLike(const Cursor &at, const MachineInstr &jump, unsigned target);
    void reportTarget(Cursor &at, const MachineInstr &transfer, int pushed, MCSymbol *caller);

    Address loadTraceCursor(Cursor &at, unsigned reg);
    uint32_t describe(Saved saved) const;
    void callSync(Cursor &at, const Address &place);
    void reserveRecord(Cursor &at, TwinServices &twin, const RecordPlace &place, int size, unsigned end,
                       unsigned spare);
    void storeCapture(Cursor &at, const Record &record, const Capture &capture, unsigned end, unsigned spare,
                      int pushed, const MachineInstr *call);

    Address gotEntryOf(const MachineOperand &callee) const;
    void leaveFor(Cursor &at, MCSymbol *target);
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

} // namespace dbmbpf::x86
