// What is known of a module's calls: which need a gate, which are sure to return, and which close a
// recursion.
//
// LLVM turns one function at a time into machine code, and a caller and its callee must agree on these
// answers. So they are worked out from the IR, once, before the first function's twin is written.
#pragma once

#include "layout/note.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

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

class CallFacts
{
public:
    CallFacts(const llvm::Module &module, const llvm::TargetMachine &machine);

    note_refusal refusal(const llvm::Function &function) const;
    // Whether twins in this module may call the function's twin by name, past its gate.
    bool hasDirectTwin(const llvm::Function &function) const;
    // False if only twins call the function while a thread is counting, since they call its twin directly.
    bool needsGate(const llvm::Function &function) const { return !gateless.contains(&function); }
    // Whether the call is sure to come back with the thread in the same set of counters. It is not if it may
    // exit, throw, longjmp, block for the rest of the recording, or pass a marker or a check. The code after
    // such a call cannot be counted with the code before it.
    bool alwaysReturns(const llvm::MachineInstr &call) const;
    // True for at least one call of every recursion within the module.
    bool closesRecursion(const llvm::MachineInstr &call) const;

private:
    struct RecursionPlace {
        unsigned recursion; // the number of a strongly connected component of the call graph
        unsigned place;     // the function's number within that
    };

    void findRecursions(const llvm::Module &module);
    void findReturning(const llvm::Module &module);

    const llvm::TargetMachine &machine;
    llvm::DenseMap<const llvm::Function *, note_refusal> refusals;
    llvm::DenseSet<const llvm::Function *> gateless;
    llvm::DenseSet<const llvm::Function *> returning;
    llvm::DenseMap<const llvm::Function *, RecursionPlace> recursions; // only for recursive functions
};

// The operand that names a call's callee, directly or by its GOT entry; null for a call through a pointer.
const llvm::MachineOperand *calleeOperand(const llvm::MachineInstr &call);
// The function that a call names. Null for a call through a pointer, or of one of the code generator's
// helpers.
const llvm::Function *calledFunction(const llvm::MachineInstr &call);
// Whether the call may be of setjmp or a function like it.
bool mayReturnTwice(const llvm::MachineInstr &call);
// Whether the function's address is taken, and this module has no direct call of it.
bool isCalledOnlyThroughPointers(const llvm::Function &function);

} // namespace dbmbpf
