// Counters on x86-64.
//
// The GS base holds the distance from the counters' section, as linked, to the thread's current set. So a
// counter is changed through GS at its own address:
//
//   executable:            incq %gs:counter(%rip)
//   library:               lea counter(%rip),%rax;  add shift(%rip),%rax;  incq %gs:(%rax)
//   with a pointer:        incq %gs:offset(%r11)
#pragma once

#include "arch/x86/builder.h"

namespace dbmbpf::x86
{

class X86CounterEmitter : public CounterEmitter, SequenceBuilder
{
public:
    using SequenceBuilder::SequenceBuilder;

    void loadPointers(InsertionPoint &at, RegisterSet pointers, MCSymbol *firstCounter) override;
    void add(InsertionPoint &at, Counter counter, int amount) override;
    void countLength(InsertionPoint &at, Counter counter, LengthChange change) override;
    void countElements(InsertionPoint &at, Counter counter, const MachineInstr &access) override;
    void skipUnlessTaken(InsertionPoint &at, const MachineInstr &transfer, MCSymbol *skip) override;
    void skipUnlessCalling(InsertionPoint &at, const MachineInstr &call, const MachineOperand &callee,
                           MCSymbol *skip) override;

    // Calls `change` with the counter's address, at a place where it may change the flags. `operands` are the
    // registers that it reads. It must change the counter in one instruction, since a signal handler may run
    // the same code.
    void changeCounter(InsertionPoint &at, Counter counter, RegisterSet operands,
                       function_ref<void(const Address &)> change);
    void addTo(InsertionPoint &at, const Address &address, int amount);

private:
    void loadCounterAddress(InsertionPoint &at, unsigned reg, const Address &address);
};

} // namespace dbmbpf::x86
