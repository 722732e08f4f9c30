#pragma once

#include "calls.h"
#include "liveness.h"

#include <llvm/ADT/DenseSet.h>

namespace llvm
{
class MachineBlockFrequencyInfo;
class MachineDominatorTree;
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// The instructions before which a loop looks whether to cross to the other body. Without them an attach would
// never reach `for (;;) work();`, and a detach would never end its counting.
using LoopChecks = llvm::DenseSet<const llvm::MachineInstr *>;

struct CheckInputs {
    const InstructionSet &instructions;
    const CallFacts &calls;
    const Liveness &liveness;
    llvm::MachineLoopInfo &loops;
    llvm::MachineDominatorTree &dominators;
    const llvm::MachineBlockFrequencyInfo &frequencies;
};

LoopChecks findLoopChecks(llvm::MachineFunction &function, const CheckInputs &inputs);

} // namespace dbmbpf
