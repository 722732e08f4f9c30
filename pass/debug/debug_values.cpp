#include "debug/debug_values.h"

#include "analysis/liveness.h"

#include <llvm/CodeGen/MachineFunction.h>

using namespace llvm;

namespace dbmbpf
{

// Takes the registers that hold dbmbpf's values at the block's start, and returns those at its end.
static RegisterSet hideIn(MachineBasicBlock &block, RegisterSet overwritten,
                          const InstructionSet &instructions)
{
    auto isOverwritten = [&](const MachineOperand &operand) {
        return operand.isReg() && (instructions.containing(operand.getReg()) & overwritten);
    };
    for (MachineInstr &instruction : block) {
        if (instruction.isDebugValue() && any_of(instruction.debug_operands(), isOverwritten))
            instruction.setDebugValueUndef();
        RegisterSet written = definedBy(instruction, instructions);
        overwritten =
            instruction.getAsmPrinterFlags() & ownCodeFlag ? overwritten | written : overwritten & ~written;
    }
    return overwritten;
}

// Works on the twin if `twins` is given, and on the dormant body if that is empty. `between` holds the
// registers that stubs may overwrite on the way from one block to another.
static void hideInBody(const Graph &graph, const TwinBlocks &twins, RegisterSet between,
                       const InstructionSet &instructions)
{
    DenseMap<const MachineBasicBlock *, RegisterSet> atEnd;
    for (bool changed = true; changed;) {
        changed = false;
        for (const Block &block : graph.blocks) {
            if (!block.startsMachineBlock)
                continue;
            RegisterSet atStart = between;
            for (const MachineBasicBlock *predecessor : block.machineBlock->predecessors())
                atStart |= atEnd.lookup(predecessor);
            RegisterSet overwritten =
                hideIn(*(twins.empty() ? block.machineBlock : twins.lookup(block.machineBlock)),
                       atStart & ~block.live, instructions);
            changed |= std::exchange(atEnd[block.machineBlock], overwritten) != overwritten;
        }
    }
}

void hideOverwrittenValues(MachineFunction &function, const Graph &graph, const TwinBlocks &twins,
                           const InstructionSet &instructions)
{
    // The machine blocks that are not in `twins` hold the stubs.
    DenseSet<const MachineBasicBlock *> paired;
    for (auto [dormant, twin] : twins) {
        paired.insert(dormant);
        paired.insert(twin);
    }
    RegisterSet inStubs = 0;
    for (MachineBasicBlock &block : function)
        inStubs |= paired.contains(&block) || twins.empty() ? 0 : hideIn(block, 0, instructions);

    hideInBody(graph, TwinBlocks(), 0, instructions);
    if (!twins.empty())
        hideInBody(graph, twins, inStubs, instructions);
}

} // namespace dbmbpf
