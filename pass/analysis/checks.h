// Chooses where a function has checks: tests, like its gate, of whether the thread should cross to the other
// body.
//
// Without checks an attach would never reach `for (;;) work();`, and a detach would never end its counting.
// But they are most of what a dormant program pays. So they go only where a thread could otherwise run on for
// long in the wrong body:
//
// - in every cycle that calls or polls memory, and in every recursion, at the place that is passed least
//   often;
// - after a call that blocks, since the thread may have slept through the start or the end of a recording;
// - between any other call that may take long and a loop.
//
// A loop that only computes has none. It is often too short to bear the cost, and it ends by itself.
#pragma once

#include "analysis/calls.h"
#include "analysis/liveness.h"

#include <llvm/ADT/DenseSet.h>

namespace llvm
{
class MachineBlockFrequencyInfo;
class MachineDominatorTree;
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// The instructions that get a check before them.
using Checks = llvm::DenseSet<const llvm::MachineInstr *>;

struct CheckInputs {
    const InstructionSet &instructions;
    const CallFacts &calls;
    const Liveness &liveness;
    llvm::MachineLoopInfo &loops;
    llvm::MachineDominatorTree &dominators;
    const llvm::MachineBlockFrequencyInfo &frequencies;
};

Checks findChecks(llvm::MachineFunction &function, const CheckInputs &inputs);

} // namespace dbmbpf
