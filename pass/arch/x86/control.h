// Gates, checks and calls of the runtime on x86-64.
//
// A gate compares the module's gate word with one of the thread's words. An executable has those at a fixed
// offset from FS. A library's are wherever the runtime found room, so it first loads their offset:
//
//   executable:  mov gate(%rip),%rax;  cmp %fs:idle,%rax;  ja slow
//   library:     mov offset(%rip),%rax;  mov gate(%rip),%r11;  cmp %fs:(%rax),%r11;  ja slow
//
// The runtime takes its arguments in r11 and r10, and answers in the zero flag.
#pragma once

#include "arch/x86/builder.h"

namespace dbmbpf::x86
{

class X86ControlEmitter : public ControlEmitter, SequenceBuilder
{
public:
    using SequenceBuilder::SequenceBuilder;

    void gate(InsertionPoint &at, MCSymbol *slowPath) override;
    void twinCheck(InsertionPoint &at, MCSymbol *slowPath) override;
    void enterTwin(InsertionPoint &at, MCSymbol *twin) override;
    void fallIntoTwin(InsertionPoint &at, MCSymbol *undecided) override;
    void callRuntime(InsertionPoint &at, StringRef entry, RuntimeArgument first,
                     RuntimeArgument second) override;
    void jump(InsertionPoint &at, When when, MCSymbol *target) override;
    void nop(InsertionPoint &at) override { build(at, names.NOOP); }

private:
    Address threadWord(size_t field);
    void compareGate(InsertionPoint &at, function_ref<Address()> wordInExecutable, unsigned segment,
                     size_t offsetField, bool isGateLoaded);
    void compareCountingWord(InsertionPoint &at);
    void loadArgument(InsertionPoint &at, unsigned reg, RuntimeArgument argument);
};

} // namespace dbmbpf::x86
