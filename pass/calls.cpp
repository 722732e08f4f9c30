#include "calls.h"

#include "marker.h"
#include "refusal.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Regex.h>

using namespace llvm;

namespace dbmbpf
{

static const Function *directCaller(const Use &use)
{
    const auto *call = dyn_cast<CallBase>(use.getUser());
    return call && call->isCallee(&use) ? call->getFunction() : nullptr;
}

using FunctionTest = function_ref<bool(const Function &)>;

// The functions that pass the test, and all that lead to one by direct calls, but not by way of an exempt
// one.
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

// Foresees where checks.cpp will put one: in a cycle that calls or polls, has no exit, or holds another.
static bool hasCheckedCycle(const Function &function)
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

// The places along a cycle cannot all fall.
bool CallFacts::closesRecursion(const MachineInstr &call) const
{
    const MachineOperand *operand = calleeOperand(call);
    const Function *function = operand ? namedFunction(*operand) : nullptr;
    auto caller = recursions.find(&call.getMF()->getFunction());
    auto callee = function ? recursions.find(function) : recursions.end();
    return caller != recursions.end() && callee != recursions.end() &&
           caller->second.first == callee->second.first && caller->second.second <= callee->second.second;
}

note_refusal CallFacts::refusal(const Function &function) const
{
    // The code generator adds a few functions of its own, such as retpoline thunks.
    auto known = refusals.find(&function);
    return known != refusals.end() ? known->second : findRefusal(function, machine);
}

// The linker may give any other name to another function. The driver redirects those calls after the link.
bool CallFacts::hasDirectTwin(const Function &function) const
{
    return function.hasLocalLinkage() && !function.hasComdat() && refusal(function) == NOTE_COUNTED;
}

static bool promisesToReturn(const Function &function)
{
    return function.willReturn() && function.doesNotThrow();
}

// Assumes that every function with a body here returns, then strikes out the callers of those that may not.
void CallFacts::findReturning(const Module &module)
{
    for (const Function &function : module) {
        bool visible = !function.isDeclaration() && !function.isInterposable() && !function.doesNotReturn() &&
                       !function.hasFnAttribute(Attribute::Naked);
        if (visible || promisesToReturn(function) || (function.isIntrinsic() && !function.doesNotReturn()))
            returning.insert(&function);
    }
    // After a marker the caller may go on in another set of counters.
    auto mayStay = [&](const Instruction &instruction) {
        const auto *call = dyn_cast<CallBase>(&instruction);
        if (!call)
            return isa<ResumeInst>(instruction);
        if (const auto *assembly = dyn_cast<InlineAsm>(call->getCalledOperand()))
            return mayLeaveThrough(assembly->getAsmString()) || isMarker(assembly->getAsmString());
        return !returning.contains(call->getCalledFunction());
    };
    auto stays = [&](const Function &function) { return any_of(instructions(function), mayStay); };
    for (const Function *function : withCallers(module, stays, promisesToReturn))
        returning.erase(function);
    // So it may after a check.
    auto hasCheck = [&](const Function &function) {
        return recursions.count(&function) || hasCheckedCycle(function);
    };
    for (const Function *function : withCallers(module, hasCheck, [](const Function &) { return false; }))
        returning.erase(function);
}

bool CallFacts::alwaysReturns(const MachineInstr &call) const
{
    // A block with no way out ends in a call that does not return, whatever it is called.
    if (call.getParent()->succ_empty() && !call.getParent()->isReturnBlock())
        return false;
    const MachineOperand *callee = calleeOperand(call);
    if (!callee)
        return false;
    // Bare symbols are the code generator's helpers, such as memcpy and 128-bit division.
    return !callee->isGlobal() || returning.contains(namedFunction(*callee));
}

const Function *namedFunction(const MachineOperand &operand)
{
    return operand.isGlobal() ? dyn_cast<Function>(operand.getGlobal()) : nullptr;
}

// With retpolines, a call through a pointer names one of these.
static bool isIndirectThunk(const MachineOperand &operand)
{
    StringRef name = operand.isSymbol() ? operand.getSymbolName() : "";
    return name.startswith("__llvm_retpoline_") || name.startswith("__x86_indirect_thunk_");
}

const MachineOperand *calleeOperand(const MachineInstr &call)
{
    for (const MachineOperand &operand : call.explicit_operands()) {
        if (isIndirectThunk(operand))
            return nullptr;
        if (operand.isSymbol() || operand.isMCSymbol() || namedFunction(operand))
            return &operand;
    }
    return nullptr;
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

bool mayLeaveThrough(StringRef assembly)
{
    static const Regex leaves(
        "(^|[^[:alnum:]_])(syscall|sysenter|int3?|callq?|ud2|hlt|retq?)([^[:alnum:]_]|$)", Regex::IgnoreCase);
    return leaves.match(assembly);
}

} // namespace dbmbpf
