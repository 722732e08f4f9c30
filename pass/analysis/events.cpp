#include "analysis/events.h"

#include "analysis/calls.h"
#include "ir/event_calls.h"
#include "machine/queries.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

using namespace llvm;

namespace dbmbpf
{

// Whether reporting the event would do harm if the call turned out to go to another function.
static bool needsCertainCallee(runtime_event event)
{
    return changesArguments(event) || event == EVENT_VFORKS;
}

static bool callsThroughGot(const Value &callee)
{
    const auto *function = dyn_cast<Function>(&callee);
    return function && function->hasFnAttribute(Attribute::NonLazyBind);
}

// The last place up to the call where the runtime can be called. That needs the flags to be free. They are
// before an ordinary call, but a conditional tail call reads them, so its event is reported earlier. If that
// call is then not taken, the report is harmless.
static const MachineInstr *placeBefore(const MachineInstr &call, const Liveness &liveness,
                                       const InstructionSet &instructions)
{
    std::vector<RegisterSet> live = liveness.through(*call.getParent());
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

// The first instruction, in the order of the layout, before which a call of the runtime can be inserted.
static const MachineInstr *firstPlaceFrom(MachineBasicBlock::const_iterator at,
                                          const MachineBasicBlock &block, const InstructionSet &instructions)
{
    while (at != block.end() && (at->isMetaInstruction() || instructions.isTargetMark(*at)))
        ++at;
    if (at != block.end())
        return &*at;
    const MachineBasicBlock *next = block.getNextNode();
    return next ? firstPlaceFrom(next->begin(), *next, instructions) : nullptr;
}

static void findSystemCallInstructions(const MachineFunction &function, Events &events)
{
    for (const MachineBasicBlock &block : function) {
        for (const MachineInstr &instruction : block) {
            if (arch::startsWithSystemCall(assemblyText(instruction)))
                events[&instruction].push_back(EVENT_CALLS_KERNEL);
        }
    }
}

// `before` is the result of placeBefore().
static void addEvents(runtime_event event, const MachineInstr &call, const MachineInstr *before,
                      const InstructionSet &instructions, Events &events)
{
    const MachineInstr *after =
        call.isReturn() ? nullptr
                        : firstPlaceFrom(std::next(call.getIterator()), *call.getParent(), instructions);
    // A fork is reported after the call, in both processes. A tail call does not come back here, so it is
    // reported beforehand as a clone, and the child notices at its next gate.
    if (event == EVENT_FORKED)
        events[after ? after : before].push_back(after ? EVENT_FORKED : EVENT_CLONES);
    else if (before == &call || !changesArguments(event))
        events[before].push_back(event);
    // The end of this event comes before the start of one that the next instruction may have.
    if ((event == EVENT_STARTS_THREAD || event == EVENT_VFORKS) && after)
        events[after].insert(events[after].begin(),
                             event == EVENT_VFORKS ? EVENT_VFORKED : EVENT_STARTED_THREAD);
}

// Whether a call is an event may depend on its arguments, which machine code no longer shows. So each call of
// a function gets the events of all the IR's calls of that function.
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
                // With -fno-plt the callee's address may be in a register, so any call through a pointer may
                // be the one.
                const MachineOperand *named = call.isCall() ? calleeOperand(call) : nullptr;
                if (call.isCall() && (named ? namedFunction(*named) == callee
                                            : callsThroughGot(*callee) && !needsCertainCallee(event)))
                    addEvents(event, call, placeBefore(call, liveness, instructions), instructions, events);
            }
        }
    }
    findSystemCallInstructions(function, events);
    return events;
}

} // namespace dbmbpf
