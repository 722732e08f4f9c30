#include "graph/indirect_jumps.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineJumpTableInfo.h>
#include <llvm/CodeGen/PseudoSourceValue.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{

static bool loadsFromJumpTable(const MachineInstr &instruction)
{
    return instruction.mayLoad() && any_of(instruction.memoperands(), [](const MachineMemOperand *access) {
               return access->getPseudoValue() && access->getPseudoValue()->isJumpTable();
           });
}

// Whether the value that the first step loads reaches the last step, which is the jump.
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

// By now the table's address may be in any register, so the table is recognized by its targets. None if more
// than one fits, as where the optimizer has merged the jumps of two `switch` statements.
static Optional<unsigned> onlyJumpTableOf(const MachineBasicBlock &block)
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

static bool findJumpTableLoad(Block &block)
{
    auto isLoad = [](const Step &step) { return loadsFromJumpTable(*step.instruction); };
    if (count_if(block.steps, isLoad) != 1)
        return false;
    const Step *load = find_if(block.steps, isLoad);
    Optional<unsigned> table = onlyJumpTableOf(*block.machineBlock);
    if (!table || !feedsJump({load, block.steps.end()}))
        return false;
    block.jumpTable = *table;
    block.tableLoadStep = load - block.steps.begin();
    return true;
}

// The table must be constant, and hold only this function's labels. Its copy goes in the same section, so
// that the assembler knows the distance between them; that needs a section which the pass can name again.
static bool canBeCopied(const GlobalVariable &table, const MachineFunction &function)
{
    if (!table.isConstant() || !table.hasDefinitiveInitializer() || !table.isStrongDefinitionForLinker() ||
        !table.isDSOLocal() || table.isThreadLocal() || table.hasSection() || table.hasComdat() ||
        function.getFunction().hasComdat() || !function.getTarget().getUniqueSectionNames())
        return false;
    const auto *entries = dyn_cast<ConstantArray>(table.getInitializer());
    return entries && all_of(entries->operands(), [&](const Value *entry) {
               const auto *label = dyn_cast<BlockAddress>(entry);
               return label ? label->getFunction() == &function.getFunction()
                            : isa<ConstantPointerNull>(entry);
           });
}

static const GlobalVariable *labelTableLoadedBy(const MachineInstr &load)
{
    if (!load.hasOneMemOperand() || !load.memoperands().front()->getValue())
        return nullptr;
    const auto *table = dyn_cast<GlobalVariable>(getUnderlyingObject(load.memoperands().front()->getValue()));
    return table && canBeCopied(*table, *load.getMF()) ? table : nullptr;
}

// The step that loads the jump's target. Null if anything but the jump may read the loaded value, which in
// the twin will be an address in the twin.
static const Step *findFetch(const Block &block)
{
    const MachineInstr &jump = *block.steps.back().instruction;
    if (jump.mayLoad())
        return &block.steps.back();
    const TargetRegisterInfo *registers = jump.getMF()->getSubtarget().getRegisterInfo();
    Register target = jump.getOperand(0).getReg();
    for (const MachineBasicBlock *successor : block.machineBlock->successors()) {
        for (const auto &live : successor->liveins()) {
            if (registers->regsOverlap(live.PhysReg, target))
                return nullptr;
        }
    }
    for (const Step &step : drop_begin(reverse(block.steps))) {
        if (step.instruction->modifiesRegister(target, registers))
            return &step;
        if (!step.instruction->isDebugInstr() && step.instruction->readsRegister(target, registers))
            break;
    }
    return nullptr;
}

static bool findLabelTableLoad(Block &block, const InstructionSet &instructions)
{
    const Step *fetch = findFetch(block);
    const GlobalVariable *table = fetch && instructions.fetchesPointer(*fetch->instruction)
                                      ? labelTableLoadedBy(*fetch->instruction)
                                      : nullptr;
    if (!table)
        return false;
    // The twin's load will differ only in its displacement, so that must be a number or the table's plain
    // address.
    const MachineOperand &displacement = instructions.displacement(*fetch->instruction);
    bool namesTable =
        displacement.isGlobal() && displacement.getGlobal() == table && !displacement.getTargetFlags();
    if (!displacement.isImm() && !namesTable)
        return false;
    block.labelTable = table;
    block.tableLoadStep = fetch - block.steps.begin();
    return true;
}

// The load from a table must be in the jump's own block. A thread could otherwise cross between the two,
// holding an address in the body that it has left.
void classifyIndirectJump(Block &block, const InstructionSet &instructions)
{
    if (findLabelTableLoad(block, instructions))
        block.indirectJump = IndirectJump::LabelTable;
    else if (findJumpTableLoad(block))
        block.indirectJump = IndirectJump::JumpTable;
    else
        block.indirectJump = IndirectJump::Translated;
}

} // namespace dbmbpf
