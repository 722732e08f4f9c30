#include "bodies/twin_tables.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

TwinTables::TwinTables(MachineFunction &function, const InstructionSet &instructions)
    : function(function), instructions(instructions)
{
    if (const MachineJumpTableInfo *tables = function.getJumpTableInfo())
        originalJumpTables = tables->getJumpTables();
}

// If the load names the table, the twin gets a table of its own. Otherwise the table's address is in a
// register, and may have been loaded in the other body. The twin's entries are then appended to the same
// table.
void TwinTables::useOwnJumpTable(const Graph &graph, const Block &block, MachineInstr &load,
                                 Destination destinationOf)
{
    DenseMap<const MachineBasicBlock *, MachineBasicBlock *> destinations;
    for (const Edge &edge : block.edges) {
        if (edge.kind == NOTE_EDGE_TAKEN)
            destinations[graph.blocks[edge.target].machineBlock] = destinationOf(edge);
    }
    std::vector<MachineBasicBlock *> entries;
    for (const MachineBasicBlock *original : originalJumpTables[block.jumpTable].MBBs)
        entries.push_back(destinations.lookup(original));

    MachineJumpTableInfo &tables = *function.getJumpTableInfo();
    MachineOperand &displacement = instructions.displacement(load);
    if (displacement.isJTI()) {
        displacement.setIndex(static_cast<int>(tables.createJumpTableIndex(entries)));
        return;
    }
    auto &table =
        const_cast<std::vector<MachineBasicBlock *> &>(tables.getJumpTables()[block.jumpTable].MBBs);
    displacement.setImm(displacement.getImm() +
                        static_cast<int64_t>(table.size() * tables.getEntrySize(function.getDataLayout())));
    append_range(table, entries);
}

// The labels in the twin that stand for the table's entries; null for an entry that is no label.
static std::vector<MCSymbol *> twinLabels(const GlobalVariable &table, const MachineFunction &function,
                                          const TwinBlocks &twins)
{
    DenseMap<const BasicBlock *, const MachineBasicBlock *> labelled;
    for (const MachineBasicBlock &block : function) {
        if (block.hasAddressTaken())
            labelled.try_emplace(block.getBasicBlock(), &block);
    }
    std::vector<MCSymbol *> labels;
    for (const Value *entry : table.getInitializer()->operands()) {
        const auto *label = dyn_cast<BlockAddress>(entry);
        const MachineBasicBlock *target = label ? labelled.lookup(label->getBasicBlock()) : nullptr;
        labels.push_back(target ? twins.lookup(target)->getSymbol() : nullptr);
    }
    return labels;
}

// The load either names the table, or has its address in a register and so gets the distance to the copy
// added.
void TwinTables::useOwnLabelTable(const Block &block, MachineInstr &load)
{
    MCContext &context = function.getContext();
    const GlobalVariable &original = *block.labelTable;
    auto table = find_if(labelTables, [&](const LabelTable &known) { return known.original == &original; });
    if (table == labelTables.end())
        table = labelTables.insert(table,
                                   {&original, {}, context.createTempSymbol(), context.createTempSymbol()});
    MachineOperand &displacement = instructions.displacement(load);
    int64_t offset = displacement.isImm() ? displacement.getImm() : displacement.getOffset();
    displacement.ChangeToMCSymbol(displacement.isImm() ? table->distance : table->start);
    displacement.setOffset(offset);
}

void TwinTables::finishBody(const TwinBlocks &twins, std::vector<LabelTable> &toPrint)
{
    for (LabelTable &table : labelTables)
        table.entries = twinLabels(*table.original, function, twins);
    append_range(toPrint, labelTables);
    labelTables.clear();
}

} // namespace dbmbpf
