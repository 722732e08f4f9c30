#include "analysis/prologue.h"

#include "machine/queries.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

// Whether an instruction can end the prologue, by the rule that LLVM uses for the line table.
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

// The code before a late gate runs in the dormant body, and is taken to run as often as the code after it. So
// it must run straight through, and need no counter, check or event of its own.
static bool canHaveGateBefore(const MachineInstr &statement, const PrologueInputs &inputs)
{
    const MachineBasicBlock &entry = statement.getMF()->front();
    std::vector<RegisterSet> live = inputs.liveness.through(entry);
    size_t index = 0;
    for (const MachineInstr &instruction : entry) {
        if (&instruction == &statement)
            return !inputs.instructions.isTargetMark(statement) &&
                   inputs.instructions.gateCost(live[index]) > 0;
        if (instruction.isCall() || instruction.isTerminator() || instruction.isInlineAsm() ||
            inputs.instructions.repeatsAt(instruction) || inputs.instructions.maskedAccess(instruction) ||
            inputs.checks.contains(&instruction) || inputs.events.count(&instruction))
            return false;
        index++;
    }
    return false;
}

// The gate gets the line that a debugger shows at the first byte of a plain build. That is never a line of
// inlined code, but the line of its outermost call.
static Prologue withEarlyGate(const MachineFunction &function)
{
    auto first = find_if(function.front(), isReal);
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
        function.getFunction().hasOptNone() || (hasFramePointer(function) && hasArgumentsInFrame(function));
    if (needsFrame && inputs.allowsLateGate && statement != function.front().end() &&
        canHaveGateBefore(*statement, inputs))
        return {&*statement, {}, false};
    return withEarlyGate(function);
}

} // namespace dbmbpf
