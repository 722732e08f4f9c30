#include "analysis/calls.h"

#include "arch/arch.h"
#include "ir/marker.h"
#include "ir/refusal.h"
#include "machine/queries.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace dbmbpf
{

// The function in which this use is a direct call; null for any other use.
static const Function *directCaller(const Use &use)
{
    const auto *call = dyn_cast<CallBase>(use.getUser());
    return call && call->isCallee(&use) ? call->getFunction() : nullptr;
}

using FunctionTest = function_ref<bool(const Function &)>;

// The functions that pass `test`, and all that reach one of them by direct calls. An exempt function is left
// out, and no path leads through it.
static DenseSet<const Function *> withCallers(const Module &module, FunctionTest test, FunctionTest isExempt)
{
    DenseSet<const Function *> found;
    std::vector<const Function *> pending;
    auto add = [&](const Function *function) {
        if (function && !isExempt(*function) && found.insert(function).second)
            pending.push_back(function);
    };
    for (const Function &function : module) {
        if (test(function))
            add(&function);
    }
    while (!pending.empty()) {
        const Function *callee = pending.back();
        pending.pop_back();
        for (const Use &use : callee->uses())
            add(directCaller(use));
    }
    return found;
}

static bool callsOrPolls(const Instruction &instruction)
{
    if (isa<CallBase>(instruction))
        return !isa<IntrinsicInst>(instruction) || isa<MemIntrinsic>(instruction);
    return !isa<StoreInst>(instruction) && (instruction.isAtomic() || instruction.isVolatile());
}

// Predicts from the IR whether checks.cpp will put a check in the function. It does in a cycle that holds
// another, has no exit, calls, or polls memory.
static bool mayHaveCheckInLoop(const Function &function)
{
    if (function.isDeclaration())
        return false;
    SmallVector<std::pair<const BasicBlock *, const BasicBlock *>, 8> backEdges;
    FindFunctionBackedges(function, backEdges);
    auto targets = make_second_range(backEdges);
    SmallPtrSet<const BasicBlock *, 8> headers(targets.begin(), targets.end());

    for (auto cycle = scc_begin(&function); !headers.empty() && !cycle.isAtEnd(); ++cycle) {
        if (cycle.hasCycle() &&
            (count_if(*cycle, [&](const auto *block) { return headers.contains(block); }) > 1 ||
             all_of(*cycle, [](const auto *block) { return block->getUniqueSuccessor(); }) ||
             any_of(*cycle, [](const auto *block) { return any_of(*block, callsOrPolls); })))
            return true;
    }
    return false;
}

CallFacts::CallFacts(const Module &module, const TargetMachine &machine) : machine(machine)
{
    for (const Function &function : module) {
        if (!function.isDeclarationForLinker())
            refusals[&function] = findRefusal(function, machine);
    }
    for (const Function &function : module) {
        auto fromTwin = [&](const Use &use) {
            const Function *caller = directCaller(use);
            return caller && refusal(*caller) == NOTE_COUNTED;
        };
        if (hasDirectTwin(function) && all_of(function.uses(), fromTwin))
            gateless.insert(&function);
    }
    findRecursions(module);
    findReturning(module);
}

void CallFacts::findRecursions(const Module &module)
{
    CallGraph graph(const_cast<Module &>(module));
    unsigned count = 0;
    for (auto cycle = scc_begin(&graph); !cycle.isAtEnd(); ++cycle, ++count) {
        for (unsigned place = 0; cycle.hasCycle() && place < cycle->size(); place++)
            recursions[(*cycle)[place]->getFunction()] = {count, place};
    }
}

// A cycle cannot consist only of calls from a higher place to a lower one, so each has a call for which this
// is true.
bool CallFacts::closesRecursion(const MachineInstr &call) const
{
    const Function *function = calledFunction(call);
    auto caller = recursions.find(&call.getMF()->getFunction());
    auto callee = function ? recursions.find(function) : recursions.end();
    return caller != recursions.end() && callee != recursions.end() &&
           caller->second.recursion == callee->second.recursion &&
           caller->second.place <= callee->second.place;
}

note_refusal CallFacts::refusal(const Function &function) const
{
    // The code generator adds a few functions of its own, such as retpoline thunks.
    auto known = refusals.find(&function);
    return known != refusals.end() ? known->second : findRefusal(function, machine);
}

// The linker may bind any name that is not local to a different function. The driver redirects calls of those
// after the link.
bool CallFacts::hasDirectTwin(const Function &function) const
{
    return function.hasLocalLinkage() && !function.hasComdat() && refusal(function) == NOTE_COUNTED;
}

static bool promisesToReturn(const Function &function)
{
    return function.willReturn() && function.doesNotThrow();
}

// First assumes that every function whose body is here returns. Then removes those that may not, with their
// callers.
void CallFacts::findReturning(const Module &module)
{
    for (const Function &function : module) {
        bool visible = !function.isDeclaration() && !function.isInterposable() && !function.doesNotReturn() &&
                       !function.hasFnAttribute(Attribute::Naked);
        if (visible || promisesToReturn(function) || (function.isIntrinsic() && !function.doesNotReturn()))
            returning.insert(&function);
    }
    // A marker counts as not returning, since the caller may go on in another set of counters.
    auto mayNotReturn = [&](const Instruction &instruction) {
        const auto *call = dyn_cast<CallBase>(&instruction);
        if (!call)
            return isa<ResumeInst>(instruction);
        if (const auto *assembly = dyn_cast<InlineAsm>(call->getCalledOperand()))
            return arch::mayLeaveThrough(assembly->getAsmString()) || isMarker(assembly->getAsmString());
        return !returning.contains(call->getCalledFunction());
    };
    auto hasSuchInstruction = [&](const Function &function) {
        return any_of(instructions(function), mayNotReturn);
    };
    for (const Function *function : withCallers(module, hasSuchInstruction, promisesToReturn))
        returning.erase(function);
    // The same goes for a check, even in a function that promises to return.
    auto hasCheck = [&](const Function &function) {
        return recursions.count(&function) || mayHaveCheckInLoop(function);
    };
    for (const Function *function : withCallers(module, hasCheck, [](const Function &) { return false; }))
        returning.erase(function);
}

bool CallFacts::alwaysReturns(const MachineInstr &call) const
{
    // A block that has no successor and no return ends in a call that does not return, whatever the callee.
    if (call.getParent()->succ_empty() && !call.getParent()->isReturnBlock())
        return false;
    const MachineOperand *callee = calleeOperand(call);
    if (!callee)
        return false;
    // Bare symbols are the code generator's helpers, such as memcpy and 128-bit division.
    return !callee->isGlobal() || returning.contains(namedFunction(*callee));
}

const MachineOperand *calleeOperand(const MachineInstr &call)
{
    for (const MachineOperand &operand : call.explicit_operands()) {
        if (operand.isSymbol() && arch::isIndirectCallThunk(operand.getSymbolName()))
            return nullptr;
        if (operand.isSymbol() || operand.isMCSymbol() || namedFunction(operand))
            return &operand;
    }
    return nullptr;
}

const Function *calledFunction(const MachineInstr &call)
{
    const MachineOperand *callee = calleeOperand(call);
    return callee ? namedFunction(*callee) : nullptr;
}

bool mayReturnTwice(const MachineInstr &call)
{
    if (!call.getMF()->exposesReturnsTwice())
        return false;
    if (const MachineOperand *callee = calleeOperand(call)) {
        const Function *function = namedFunction(*callee);
        return function && function->hasFnAttribute(Attribute::ReturnsTwice);
    }
    // With -fno-plt, setjmp's address may be in a register.
    return any_of(instructions(call.getMF()->getFunction()), [](const Instruction &instruction) {
        const auto *source = dyn_cast<CallBase>(&instruction);
        return source && source->hasFnAttr(Attribute::ReturnsTwice) &&
               (source->isIndirectCall() || source->hasFnAttr(Attribute::NonLazyBind));
    });
}

bool isCalledOnlyThroughPointers(const Function &function)
{
    return function.hasAddressTaken() && none_of(function.uses(), directCaller);
}

} // namespace dbmbpf
