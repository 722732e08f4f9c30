#include "machine/queries.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

StringRef assemblyText(const MachineInstr &instruction)
{
    return instruction.isInlineAsm() ? instruction.getOperand(InlineAsm::MIOp_AsmString).getSymbolName() : "";
}

const Function *namedFunction(const MachineOperand &operand)
{
    return operand.isGlobal() ? dyn_cast<Function>(operand.getGlobal()) : nullptr;
}

MachineOperand &branchTarget(MachineInstr &branch)
{
    return *find_if(branch.operands(), [](const MachineOperand &operand) { return operand.isMBB(); });
}

bool hasFramePointer(const MachineFunction &function)
{
    return function.getSubtarget().getFrameLowering()->hasFP(function);
}

bool hasDebugInfo(const MachineFunction &function)
{
    const DISubprogram *subprogram = function.getFunction().getSubprogram();
    return subprogram && subprogram->getUnit()->getEmissionKind() != DICompileUnit::NoDebug;
}

bool isInTwin(const MachineBasicBlock &block)
{
    return !block.sameSection(&block.getParent()->front());
}

} // namespace dbmbpf
