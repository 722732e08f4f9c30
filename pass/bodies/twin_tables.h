// Gives a twin its own entries in jump tables, and its own copies of tables of labels: see
// graph/indirect_jumps.h.
#pragma once

#include "graph/graph.h"

#include <llvm/CodeGen/MachineJumpTableInfo.h>

namespace dbmbpf
{

class TwinTables
{
public:
    // Gives the machine block in the twin to which one of a block's edges is to lead.
    using Destination = llvm::function_ref<llvm::MachineBasicBlock *(const Edge &)>;

    // The function's jump tables must still be unchanged.
    TwinTables(llvm::MachineFunction &function, const InstructionSet &instructions);

    // These two change `load`, the twin's copy of the block's `tableLoadStep`.
    void useOwnJumpTable(const Graph &graph, const Block &block, llvm::MachineInstr &load,
                         Destination destinationOf);
    void useOwnLabelTable(const Block &block, llvm::MachineInstr &load);
    // Call this at the end of a body. Adds its copies of label tables to `toPrint`.
    void finishBody(const TwinBlocks &twins, std::vector<LabelTable> &toPrint);

private:
    llvm::MachineFunction &function;
    const InstructionSet &instructions;
    std::vector<llvm::MachineJumpTableEntry> originalJumpTables;
    std::vector<LabelTable> labelTables;
};

} // namespace dbmbpf
