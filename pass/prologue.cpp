#include "prologue.h"

#include "debug_printer.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

// As LLVM decides it.
static bool isStatement(const MachineInstr &instruction)
{
    return !instruction.isMetaInstruction() && !instruction.getFlag(MachineInstr::FrameSetup) &&
           instruction.getDebugLoc() && instruction.getDebugLoc().getLine();
}

static bool hasArgumentsInFrame(const MachineFunction &function)
{
    auto isOnStack = [](const MachineFunction::VariableDbgInfo &variable) {
        return variable.Var && variable.Var->isParameter() && !variable.Loc->getInlinedAt();
    };
    auto isInMemory = [](const MachineInstr &instruction) {
        return instruction.isIndirectDebugValue() && instruction.getDebugVariable()->isParameter() &&
               !instruction.getDebugLoc().getInlinedAt();
    };
    return any_of(function.getVariableDbgInfo(), isOnStack) ||
           any_of(make_range(function.front().begin(), find_if(function.front(), isStatement)), isInMemory);
}

// What comes before the gate is counted by what follows, so it must run straight through and need no counter.
static bool canFollow(const MachineInstr &statement, const PrologueInputs &inputs)
{
    const MachineBasicBlock &entry = statement.getMF()->front();
    std::vector<Registers> live = inputs.liveness.through(entry);
    size_t index = 0;
    for (const MachineInstr &instruction : entry) {
        if (&instruction == &statement)
            return !inputs.instructions.isLandingMark(statement) &&
                   inputs.instructions.gateCost(live[index]) > 0;
        if (instruction.isCall() || instruction.isTerminator() || instruction.isInlineAsm() ||
            inputs.instructions.repeatsAt(instruction) || inputs.instructions.maskedAccess(instruction) ||
            inputs.checks.contains(&instruction) || inputs.events.count(&instruction))
            return false;
        index++;
    }
    return false;
}

// The gate gets the line that a debugger shows at the first byte of a plain build, where it does not yet
// enter inlined code.
static Prologue withEarlyGate(const MachineFunction &function)
{
    auto first =
        find_if(function.front(), [](const MachineInstr &other) { return !other.isMetaInstruction(); });
    if (first == function.front().end() || !isStatement(*first)) {
        DISubprogram *subprogram = function.getFunction().getSubprogram();
        return {nullptr, DILocation::get(subprogram->getContext(), subprogram->getScopeLine(), 0, subprogram),
                false};
    }
    const DILocation *location = first->getDebugLoc();
    while (location->getInlinedAt())
        location = location->getInlinedAt();
    return {nullptr, location, true};
}

Prologue findPrologue(const MachineFunction &function, const PrologueInputs &inputs)
{
    if (!hasDebugInfo(function))
        return {};
    auto statement = find_if(function.front(), isStatement);
    bool needsFrame =
        function.getFunction().hasOptNone() ||
        (function.getSubtarget().getFrameLowering()->hasFP(function) && hasArgumentsInFrame(function));
    if (needsFrame && inputs.allowsLateGate && statement != function.front().end() &&
        canFollow(*statement, inputs))
        return {&*statement, {}, false};
    return withEarlyGate(function);
}

} // namespace dbmbpf
