// Copies the program's instructions into a twin, and keeps the exception tables, the unwind information and
// the variables' locations right for the copies.
#pragma once

#include "bodies/twin_body.h"

namespace dbmbpf
{

class TwinCopier
{
public:
    explicit TwinCopier(TwinBody &body) : body(body), function(body.function) {}

    // Appends a copy to the twin's present block. Returns null for a label or a debug instruction that may
    // exist only once, and so is not copied.
    llvm::MachineInstr *copy(llvm::MachineInstr &original);
    // Gives the twin's calls the landing pads of their originals. Call this after the last copy().
    void copyInvokeRanges();

private:
    void describeRestoredRegister(const llvm::MachineInstr &instruction);

    TwinBody &body;
    llvm::MachineFunction &function;
    // Maps the labels around each call that may throw to their copies.
    llvm::DenseMap<llvm::MCSymbol *, llvm::MCSymbol *> invokeLabels;
};

} // namespace dbmbpf
