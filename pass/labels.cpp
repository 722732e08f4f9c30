#include "labels.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/Target/TargetLoweringObjectFile.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{

// The copy goes in the original's section, so that the assembler knows the distance between them.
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

static const GlobalVariable *tableLoadedBy(const MachineInstr &load)
{
    if (!load.hasOneMemOperand() || !load.memoperands().front()->getValue())
        return nullptr;
    const auto *table = dyn_cast<GlobalVariable>(getUnderlyingObject(load.memoperands().front()->getValue()));
    return table && canBeCopied(*table, *load.getMF()) ? table : nullptr;
}

// The step that fetches the jump's target, if nothing but the jump gets to see that: the program must never
// hold an address in the twin.
static const Step *findFetch(const Block &block)
{
    const MachineInstr &jump = *block.steps.back().instruction;
    if (jump.mayLoad())
        return &block.steps.back();
    const TargetRegisterInfo *registers = jump.getMF()->getSubtarget().getRegisterInfo();
    Register target = jump.getOperand(0).getReg();
    for (const MachineBasicBlock *successor : block.parent->successors()) {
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

bool findLabelLoad(Block &block, const InstructionSet &instructions)
{
    const Step *fetch = findFetch(block);
    const GlobalVariable *table = fetch && instructions.fetchesPointer(*fetch->instruction)
                                      ? tableLoadedBy(*fetch->instruction)
                                      : nullptr;
    if (!table)
        return false;
    const MachineOperand &displacement = instructions.displacement(*fetch->instruction);
    bool namesTable =
        displacement.isGlobal() && displacement.getGlobal() == table && !displacement.getTargetFlags();
    if (!displacement.isImm() && !namesTable)
        return false;
    block.labels = table;
    block.tableLoadStep = fetch - block.steps.begin();
    return true;
}

std::vector<const MachineBasicBlock *> labelTargets(const GlobalVariable &table,
                                                    const MachineFunction &function)
{
    DenseMap<const BasicBlock *, const MachineBasicBlock *> labelled;
    for (const MachineBasicBlock &block : function) {
        if (block.hasAddressTaken())
            labelled.try_emplace(block.getBasicBlock(), &block);
    }
    std::vector<const MachineBasicBlock *> targets;
    for (const Value *entry : table.getInitializer()->operands()) {
        const auto *label = dyn_cast<BlockAddress>(entry);
        targets.push_back(label ? labelled.lookup(label->getBasicBlock()) : nullptr);
    }
    return targets;
}

void printLabelTable(AsmPrinter &printer, const LabelTable &table)
{
    MCStreamer &out = *printer.OutStreamer;
    MCContext &context = out.getContext();
    unsigned entrySize = printer.getPointerSize();
    out.pushSection();
    out.switchSection(printer.getObjFileLowering().SectionForGlobal(table.original, printer.TM));
    out.emitValueToAlignment(entrySize);
    out.emitLabel(table.start);
    for (const MCSymbol *entry : table.entries) {
        if (entry)
            out.emitSymbolValue(entry, entrySize);
        else
            out.emitZeros(entrySize);
    }
    out.emitAssignment(table.distance,
                       MCBinaryExpr::createSub(
                           MCSymbolRefExpr::create(table.start, context),
                           MCSymbolRefExpr::create(printer.getSymbol(table.original), context), context));
    out.popSection();
}

} // namespace dbmbpf
