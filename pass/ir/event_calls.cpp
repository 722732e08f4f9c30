#include "ir/event_calls.h"

#include "arch/arch.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

using namespace llvm;

namespace dbmbpf
{

static const ConstantInt *constantArgument(const CallBase &call, unsigned index)
{
    return index < call.arg_size() ? dyn_cast<ConstantInt>(call.getArgOperand(index)) : nullptr;
}

static bool argumentIs(const CallBase &call, unsigned index, uint64_t value)
{
    const ConstantInt *constant = constantArgument(call, index);
    return constant && constant->equalsInt(value);
}

// `first` is the index of prctl's first argument in the call.
static Optional<runtime_event> eventOfPrctl(const CallBase &call, unsigned first)
{
    if (argumentIs(call, first, PR_SET_SECCOMP))
        return argumentIs(call, first + 1, SECCOMP_MODE_STRICT) ? EVENT_FORBIDS_CYCLE_COUNTER
                                                                : EVENT_FILTERS_CALLS;
    if (argumentIs(call, first, PR_SET_TSC) && !argumentIs(call, first + 1, PR_TSC_ENABLE))
        return EVENT_FORBIDS_CYCLE_COUNTER;
    return None;
}

// For a call of the C library's syscall().
static Optional<runtime_event> eventOfSystemCall(const CallBase &call)
{
    if (argumentIs(call, 0, SYS_prctl))
        return eventOfPrctl(call, 1);
    if (argumentIs(call, 0, SYS_seccomp) && argumentIs(call, 1, SECCOMP_SET_MODE_STRICT) &&
        argumentIs(call, 2, 0))
        return EVENT_FORBIDS_CYCLE_COUNTER;
    if (argumentIs(call, 0, SYS_seccomp))
        return EVENT_FILTERS_CALLS;
    const ConstantInt *number = constantArgument(call, 0);
    if (number && arch::isForkSystemCall(number->getLimitedValue()))
        return EVENT_FORKED;
    return None;
}

Optional<runtime_event> eventOf(const CallBase &call)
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

bool changesArguments(runtime_event event)
{
    return event == EVENT_STARTS_TEAM || event == EVENT_MAKES_TASK;
}

bool keepEventsOutOfTailCalls(Function &function)
{
    bool changed = false;
    for (Instruction &instruction : instructions(function)) {
        auto *call = dyn_cast<CallInst>(&instruction);
        Optional<runtime_event> event = call && !call->isMustTailCall() ? eventOf(*call) : None;
        // LLVM makes conditional tail calls only when it optimizes for size.
        if (event && (*event == EVENT_FORKED || *event == EVENT_VFORKS ||
                      (changesArguments(*event) && function.hasOptSize()))) {
            call->setTailCallKind(CallInst::TCK_NoTail);
            changed = true;
        }
    }
    return changed;
}

} // namespace dbmbpf
