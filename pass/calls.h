// What a module's functions know of each other.
#pragma once

#include "layout/note.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringRef.h>

namespace llvm
{
class Function;
class MachineInstr;
class MachineOperand;
class Module;
class TargetMachine;
} // namespace llvm

namespace dbmbpf
{

// Worked out once, before any function is compiled, so that every function gets the same answers.
class CallFacts
{
public:
    CallFacts(const llvm::Module &module, const llvm::TargetMachine &machine);

    note_refusal refusal(const llvm::Function &function) const;
    // Whether twins in this module may call the function's twin, with no gate between.
    bool hasDirectTwin(const llvm::Function &function) const;
    // False if whoever calls it while counting is a twin, and so calls its twin.
    bool needsGate(const llvm::Function &function) const { return !gateless.contains(&function); }
    // False if the call may exit, throw, longjmp, block for the rest of the recording, or come back with the
    // thread in another set of counters.
    bool alwaysReturns(const llvm::MachineInstr &call) const;
    // True for at least one call of every recursion within the module.
    bool closesRecursion(const llvm::MachineInstr &call) const;

private:
    void findRecursions(const llvm::Module &module);
    void findReturning(const llvm::Module &module);

    const llvm::TargetMachine &machine;
    llvm::DenseMap<const llvm::Function *, note_refusal> refusals;
    llvm::DenseSet<const llvm::Function *> gateless;
    llvm::DenseSet<const llvm::Function *> returning;
    // For a function that is part of a recursion: which one, and its place in that.
    llvm::DenseMap<const llvm::Function *, std::pair<unsigned, unsigned>> recursions;
};

// The function that an operand names, if any.
const llvm::Function *namedFunction(const llvm::MachineOperand &operand);
// The operand that names a call's callee, directly or by its GOT entry; null for a call through a pointer.
const llvm::MachineOperand *calleeOperand(const llvm::MachineInstr &call);
bool mayReturnTwice(const llvm::MachineInstr &call);
// Whether inline assembly may end the thread, block or jump away.
bool mayLeaveThrough(llvm::StringRef assembly);

} // namespace dbmbpf
