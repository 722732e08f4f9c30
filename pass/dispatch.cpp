#include "dispatch.h"

#include "labels.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineJumpTableInfo.h>
#include <llvm/CodeGen/PseudoSourceValue.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace dbmbpf
{

static bool loadsFromTable(const MachineInstr &instruction)
{
    return instruction.mayLoad() && any_of(instruction.memoperands(), [](const MachineMemOperand *access) {
               return access->getPseudoValue() && access->getPseudoValue()->isJumpTable();
           });
}

// Whether what the first step loads ends up in the last, the jump.
static bool feedsJump(ArrayRef<Step> steps)
{
    const TargetRegisterInfo *registers =
        steps.front().instruction->getMF()->getSubtarget().getRegisterInfo();
    SmallVector<Register, 4> carriers;
    bool carries = false;
    for (const Step &step : steps) {
        const MachineInstr &instruction = *step.instruction;
        if (instruction.isDebugInstr())
            continue;
        carries = &step == steps.begin() ||
                  any_of(carriers, [&](Register reg) { return instruction.readsRegister(reg, registers); });
        erase_if(carriers, [&](Register reg) { return instruction.modifiesRegister(reg, registers); });
        if (carries && instruction.getNumExplicitDefs() == 1)
            carriers.push_back(instruction.getOperand(0).getReg());
    }
    return carries;
}

// The table's address may be in any register by now, so the table is known by its targets. Where the
// optimizer has merged the jumps of two switches, more than one fits.
static Optional<unsigned> onlyTableOf(const MachineBasicBlock &block)
{
    SmallPtrSet<const MachineBasicBlock *, 16> targets(block.succ_begin(), block.succ_end());
    const std::vector<MachineJumpTableEntry> &tables = block.getParent()->getJumpTableInfo()->getJumpTables();
    Optional<unsigned> found;
    for (unsigned index = 0; index < tables.size(); index++) {
        const std::vector<MachineBasicBlock *> &entries = tables[index].MBBs;
        if (entries.empty() || !all_of(entries, [&](auto *entry) { return targets.contains(entry); }))
            continue;
        if (found)
            return None;
        found = index;
    }
    return found;
}

// The load must be in the jump's own block: control could otherwise cross over between the two, holding an
// address in the wrong body.
void classifyDispatch(Block &block, const InstructionSet &instructions)
{
    block.dispatch = Dispatch::Translated;
    if (findLabelLoad(block, instructions)) {
        block.dispatch = Dispatch::Labels;
        return;
    }
    auto isLoad = [](const Step &step) { return loadsFromTable(*step.instruction); };
    if (count_if(block.steps, isLoad) != 1)
        return;
    const Step *load = find_if(block.steps, isLoad);
    Optional<unsigned> table = onlyTableOf(*block.parent);
    if (table && feedsJump({load, block.steps.end()})) {
        block.dispatch = Dispatch::Table;
        block.table = *table;
        block.tableLoadStep = load - block.steps.begin();
    }
}

MachineOperand &branchTarget(MachineInstr &branch)
{
    return *find_if(branch.operands(), [](const MachineOperand &operand) { return operand.isMBB(); });
}

} // namespace dbmbpf
