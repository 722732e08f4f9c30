// LLVM ends a variable's location where an instruction writes its register, but takes up the location again
// at the start of the next block. So this follows what was overwritten from block to block.
#include "debug_values.h"

#include <llvm/CodeGen/MachineFunction.h>

using namespace llvm;

namespace dbmbpf
{

// Takes the registers that hold dbmbpf's values at the block's start, and returns those at its end.
static Registers hideIn(MachineBasicBlock &block, Registers overwritten, const InstructionSet &instructions)
{
    auto isOverwritten = [&](const MachineOperand &operand) {
        return operand.isReg() && (instructions.readBy(operand.getReg()) & overwritten);
    };
    for (MachineInstr &instruction : block) {
        if (instruction.isDebugValue() && any_of(instruction.debug_operands(), isOverwritten))
            instruction.setDebugValueUndef();
        for (const MachineOperand &operand : instruction.operands()) {
            Registers written =
                operand.isReg() && operand.isDef() ? instructions.readBy(operand.getReg()) : 0;
            overwritten = instruction.getAsmPrinterFlags() & ownCodeFlag ? overwritten | written
                                                                         : overwritten & ~written;
        }
    }
    return overwritten;
}

// `body` is empty for the dormant one. Code between its blocks may overwrite `between`.
static void hideInBody(const Graph &graph, const Twins &body, Registers between,
                       const InstructionSet &instructions)
{
    DenseMap<const MachineBasicBlock *, Registers> atEnd;
    for (bool changed = true; changed;) {
        changed = false;
        for (const Block &block : graph.blocks) {
            if (!block.opensParent)
                continue;
            Registers atStart = between;
            for (const MachineBasicBlock *predecessor : block.parent->predecessors())
                atStart |= atEnd.lookup(predecessor);
            Registers overwritten = hideIn(*(body.empty() ? block.parent : body.lookup(block.parent)),
                                           atStart & ~block.live, instructions);
            changed |= std::exchange(atEnd[block.parent], overwritten) != overwritten;
        }
    }
}

void hideOverwrittenValues(MachineFunction &function, const Graph &graph, const Twins &twins,
                           const InstructionSet &instructions)
{
    DenseSet<const MachineBasicBlock *> paired;
    for (auto [dormant, twin] : twins) {
        paired.insert(dormant);
        paired.insert(twin);
    }
    Registers inStubs = 0;
    for (MachineBasicBlock &block : function)
        inStubs |= paired.contains(&block) || twins.empty() ? 0 : hideIn(block, 0, instructions);

    hideInBody(graph, Twins(), 0, instructions);
    if (!twins.empty())
        hideInBody(graph, twins, inStubs, instructions);
}

} // namespace dbmbpf
