#include "events.h"

#include "calls.h"
#include "marker.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

using namespace llvm;

namespace dbmbpf
{

static bool argumentIs(const CallBase &call, unsigned index, uint64_t value)
{
    const auto *constant =
        index < call.arg_size() ? dyn_cast<ConstantInt>(call.getArgOperand(index)) : nullptr;
    return constant && constant->equalsInt(value);
}

static Optional<runtime_event> eventOfPrctl(const CallBase &call, unsigned first)
{
    if (argumentIs(call, first, PR_SET_SECCOMP))
        return argumentIs(call, first + 1, SECCOMP_MODE_STRICT) ? EVENT_FORBIDS_CYCLE_COUNTER
                                                                : EVENT_FILTERS_CALLS;
    if (argumentIs(call, first, PR_SET_TSC) && !argumentIs(call, first + 1, PR_TSC_ENABLE))
        return EVENT_FORBIDS_CYCLE_COUNTER;
    return None;
}

static Optional<runtime_event> eventOfSystemCall(const CallBase &call)
{
    if (argumentIs(call, 0, SYS_prctl))
        return eventOfPrctl(call, 1);
    if (argumentIs(call, 0, SYS_seccomp) && argumentIs(call, 1, SECCOMP_SET_MODE_STRICT) &&
        argumentIs(call, 2, 0))
        return EVENT_FORBIDS_CYCLE_COUNTER;
    if (argumentIs(call, 0, SYS_seccomp))
        return EVENT_FILTERS_CALLS;
    if (argumentIs(call, 0, SYS_fork) || argumentIs(call, 0, SYS_clone) || argumentIs(call, 0, SYS_clone3))
        return EVENT_FORKED;
    return None;
}

static Optional<runtime_event> eventOf(const CallBase &call)
{
    StringRef name = call.getCalledOperand()->getName();
    if (name == "pthread_create" || name == "thrd_create" || name.startswith("_ZNSt6thread15_M_start_thread"))
        return EVENT_STARTS_THREAD;
    if (name == "__kmpc_fork_call" || name == "__kmpc_fork_teams")
        return EVENT_STARTS_TEAM;
    if (name == "__kmpc_omp_task_alloc" || name == "__kmpc_omp_target_task_alloc")
        return EVENT_MAKES_TASK;
    if (name == "clone")
        return EVENT_CLONES;
    if (name == "vfork")
        return EVENT_VFORKS;
    if (name == "_Fork")
        return EVENT_FORKED;
    if (name == "seccomp_load")
        return EVENT_FILTERS_CALLS;
    if (name == "prctl")
        return eventOfPrctl(call, 0);
    return name == "syscall" ? eventOfSystemCall(call) : None;
}

// The runtime puts a function of its own in one of the call's arguments.
static bool changesArguments(runtime_event event)
{
    return event == EVENT_STARTS_TEAM || event == EVENT_MAKES_TASK;
}

// It would do harm beside a call of another function.
static bool needsTheVeryCall(runtime_event event)
{
    return changesArguments(event) || event == EVENT_VFORKS;
}

bool keepEventsOutOfTailCalls(Function &function)
{
    bool changed = false;
    for (Instruction &instruction : instructions(function)) {
        auto *call = dyn_cast<CallInst>(&instruction);
        Optional<runtime_event> event = call && !call->isMustTailCall() ? eventOf(*call) : None;
        // Only when it optimizes for size does LLVM make conditional tail calls.
        if (event && (*event == EVENT_FORKED || *event == EVENT_VFORKS ||
                      (changesArguments(*event) && function.hasOptSize()))) {
            call->setTailCallKind(CallInst::TCK_NoTail);
            changed = true;
        }
    }
    return changed;
}

static bool callsThroughGot(const Value &callee)
{
    const auto *function = dyn_cast<Function>(&callee);
    return function && function->hasFnAttribute(Attribute::NonLazyBind);
}

// The runtime answers in the flags, so they must be free. A call leaves them so, but a conditional tail call
// needs them; telling of an event that then does not happen is harmless.
static const MachineInstr *placeBefore(const MachineInstr &call, const Liveness &liveness,
                                       const InstructionSet &instructions)
{
    std::vector<Registers> live = liveness.through(*call.getParent());
    const MachineInstr *place = nullptr;
    size_t index = 0;
    for (const MachineInstr &instruction : *call.getParent()) {
        if (instructions.gateCost(live[index++]) != 0 && !instruction.isMetaInstruction())
            place = &instruction;
        if (&instruction == &call)
            break;
    }
    return place;
}

static const MachineInstr *firstFrom(MachineBasicBlock::const_iterator at, const MachineBasicBlock &block,
                                     const InstructionSet &instructions)
{
    while (at != block.end() && (at->isMetaInstruction() || instructions.isLandingMark(*at)))
        ++at;
    if (at != block.end())
        return &*at;
    const MachineBasicBlock *next = block.getNextNode();
    return next ? firstFrom(next->begin(), *next, instructions) : nullptr;
}

static void findSystemCallInstructions(const MachineFunction &function, Events &events)
{
    for (const MachineBasicBlock &block : function) {
        for (const MachineInstr &instruction : block) {
            if (assemblyText(instruction).ltrim().startswith_insensitive("syscall"))
                events[&instruction].push_back(EVENT_CALLS_KERNEL);
        }
    }
}

static void addEvents(runtime_event event, const MachineInstr &call, const MachineInstr *before,
                      const InstructionSet &instructions, Events &events)
{
    const MachineInstr *after =
        call.isReturn() ? nullptr : firstFrom(std::next(call.getIterator()), *call.getParent(), instructions);
    // A tail call does not come back here, so the child notices at its next gate.
    if (event == EVENT_FORKED)
        events[after ? after : before].push_back(after ? EVENT_FORKED : EVENT_CLONES);
    else if (before == &call || !changesArguments(event))
        events[before].push_back(event);
    if ((event == EVENT_STARTS_THREAD || event == EVENT_VFORKS) && after)
        events[after].insert(events[after].begin(),
                             event == EVENT_VFORKS ? EVENT_VFORKED : EVENT_STARTED_THREAD);
}

// Machine code no longer shows a call's arguments, so every call of a function is taken for any that the IR
// has.
Events findEvents(const MachineFunction &function, const Liveness &liveness,
                  const InstructionSet &instructions)
{
    SmallSetVector<std::pair<const Value *, int>, 4> callees;
    for (const Instruction &instruction : llvm::instructions(function.getFunction())) {
        const auto *call = dyn_cast<CallBase>(&instruction);
        if (Optional<runtime_event> event = call ? eventOf(*call) : None)
            callees.insert({call->getCalledOperand(), *event});
    }
    Events events;
    for (auto [callee, number] : callees) {
        auto event = static_cast<runtime_event>(number);
        for (const MachineBasicBlock &block : function) {
            for (const MachineInstr &call : block) {
                // With -fno-plt, the address may be in a register.
                const MachineOperand *named = call.isCall() ? calleeOperand(call) : nullptr;
                if (call.isCall() && (named ? namedFunction(*named) == callee
                                            : callsThroughGot(*callee) && !needsTheVeryCall(event)))
                    addEvents(event, call, placeBefore(call, liveness, instructions), instructions, events);
            }
        }
    }
    findSystemCallInstructions(function, events);
    return events;
}

} // namespace dbmbpf
