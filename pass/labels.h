// Most computed gotos are `goto *table[i]`, with a constant table. Their twins use a table of their own, and
// so need no translation.
#pragma once

#include "graph.h"

namespace llvm
{
class AsmPrinter;
} // namespace llvm

namespace dbmbpf
{

// Whether the block's jump is of that kind. If so, sets its `labels` and `tableLoadStep`.
bool findLabelLoad(Block &block, const InstructionSet &instructions);

// Where each of the table's entries leads; null for one that is no label.
std::vector<const llvm::MachineBasicBlock *> labelTargets(const llvm::GlobalVariable &table,
                                                          const llvm::MachineFunction &function);

void printLabelTable(llvm::AsmPrinter &printer, const LabelTable &table);

} // namespace dbmbpf
