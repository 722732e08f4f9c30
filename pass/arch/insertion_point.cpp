#include "arch/insertion_point.h"

#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/TargetInstrInfo.h>

using namespace llvm;

namespace dbmbpf
{

static MachineInstrBuilder build(const InsertionPoint &at, unsigned opcode)
{
    const TargetInstrInfo &info = *at.block->getParent()->getSubtarget().getInstrInfo();
    return BuildMI(*at.block, at.before, DebugLoc(), info.get(opcode));
}

// Of LLVM's kinds of label, only GC_LABEL has no effect on the exception tables or the line table.
MachineInstr &InsertionPoint::label(MCSymbol *symbol) const
{
    return *build(*this, TargetOpcode::GC_LABEL).addSym(symbol);
}

void InsertionPoint::directive(const MCCFIInstruction &directive) const
{
    build(*this, TargetOpcode::CFI_INSTRUCTION).addCFIIndex(block->getParent()->addFrameInst(directive));
}

} // namespace dbmbpf
