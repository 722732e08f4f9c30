#include "machine_pass.h"

#include "base.h"
#include "clock.h"
#include "debug_scopes.h"
#include "debug_values.h"
#include "dormant.h"
#include "layout/symbols.h"
#include "placement.h"
#include "refusal.h"
#include "sites.h"
#include "trace_plan.h"
#include "unrolling.h"

#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineLoopInfo.h>
#include <llvm/CodeGen/RegisterUsageInfo.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/LegacyPassManagers.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Returns why no function of this build can be counted, or null.
const char *findObstacle(const TargetMachine &machine)
{
    const Triple &triple = machine.getTargetTriple();
    if (triple.getArch() != Triple::x86_64 || !triple.isOSLinux() || triple.isX32())
        return "only x86-64 Linux is supported";
    if (machine.getCodeModel() != CodeModel::Small && machine.getCodeModel() != CodeModel::Medium)
        return "only the small and medium code models are supported";
    return nullptr;
}

bool goesInLibrary(const MachineFunction &function)
{
    return getenv(PASS_LIBRARY_VARIABLE) ||
           (function.getTarget().isPositionIndependent() &&
            function.getFunction().getParent()->getPIELevel() == PIELevel::Default);
}

class MachinePass : public MachineFunctionPass
{
public:
    static char ID;
    MachinePass() : MachineFunctionPass(ID) {}

    StringRef getPassName() const override { return "dbmbpf twins and notes"; }
    void getAnalysisUsage(AnalysisUsage &usage) const override
    {
        usage.addRequired<MachineDominatorTree>();
        usage.addRequired<MachineLoopInfo>();
        usage.addRequired<MachineBlockFrequencyInfo>();
        MachineFunctionPass::getAnalysisUsage(usage);
    }
    bool doInitialization(Module &module) override
    {
        scopes.copyDeclarations(module);
        return MachineFunctionPass::doInitialization(module);
    }
    bool runOnMachineFunction(MachineFunction &function) override;

private:
    void startModule(const MachineFunction &first);
    AsmPrinter *findAsmPrinter();
    void instrument(MachineFunction &function, FunctionNote &note);
    void raiseFlags(const Graph &graph);

    Optional<CallFacts> calls;
    TwinScopes scopes;
    Printer *printer = nullptr; // owned by LLVM's
    Target target;              // needed until the function is printed
};

char MachinePass::ID;

AsmPrinter *MachinePass::findAsmPrinter()
{
    auto &manager = static_cast<FPPassManager &>(getResolver()->getPMDataManager());
    for (unsigned index = 0; index < manager.getNumContainedPasses(); index++) {
        if (FunctionPass *pass = manager.getContainedPass(index);
            pass->getPassName().endswith("Assembly Printer"))
            return static_cast<AsmPrinter *>(pass);
    }
    return nullptr;
}

void MachinePass::startModule(const MachineFunction &first)
{
    const Module &module = *first.getFunction().getParent();
    calls.emplace(module, first.getTarget());
    AsmPrinter *asmPrinter = findAsmPrinter();
    const char *obstacle =
        asmPrinter ? findObstacle(first.getTarget()) : "the machine outliner is not supported";
    if (obstacle) {
        module.getContext().emitError(Twine("dbmbpf: ") + obstacle);
        return;
    }
    auto handler = std::make_unique<Printer>(*asmPrinter);
    printer = handler.get();
    asmPrinter->addAsmPrinterHandler({std::move(handler), "dbmbpf", "dbmbpf notes", "dbmbpf", "dbmbpf"});
}

bool MachinePass::runOnMachineFunction(MachineFunction &function)
{
    if (!calls)
        startModule(function);
    if (!printer)
        return false;
    FunctionNote note;
    note.refusal = calls->refusal(function.getFunction());
    note.hasFramePointer = function.getSubtarget().getFrameLowering()->hasFP(function);
    if (note.refusal != NOTE_REFUSED_NAKED)
        instrument(function, note);
    printer->setNote(std::move(note));
    return true;
}

void MachinePass::instrument(MachineFunction &function, FunctionNote &note)
{
    target = createX86Target(function, goesInLibrary(function));
    const InstructionSet &instructions = *target.instructions;
    auto *usage = getAnalysisIfAvailable<PhysicalRegisterUsageInfo>();
    Liveness liveness(function, instructions, usage ? usage->getRegUsageInfo(function.getFunction()) : None);
    const auto &frequencies = getAnalysis<MachineBlockFrequencyInfo>();
    LoopChecks checks =
        findLoopChecks(function, {instructions, *calls, liveness, getAnalysis<MachineLoopInfo>(),
                                  getAnalysis<MachineDominatorTree>(), frequencies});
    StringRef build = buildOf(function.getFunction());
    Events events = findEvents(function, liveness, instructions);
    bool hasClock = (build == BUILD_BBV || build == BUILD_TRACE) && note.refusal == NOTE_COUNTED;
    Prologue prologue = note.refusal == NOTE_COUNTED
                            ? findPrologue(function, {instructions, liveness, checks, events, !hasClock})
                            : Prologue();
    note.graph = buildGraph(
        function, {instructions, *calls, liveness, checks, events, prologue, frequencies, hasClock});
    raiseFlags(note.graph);

    Twins twins;
    findSites(note.graph, instructions, note.refusal == NOTE_COUNTED);
    if (note.refusal == NOTE_COUNTED) {
        placeCounters(note.graph, instructions);
        chooseUnrolling(note.graph, instructions);
        if (note.graph.hasClock)
            planCharges(note.graph);
        planCounterBases(note.graph, instructions, getAnalysis<MachineLoopInfo>(), frequencies);
        if (build == BUILD_TRACE)
            planRecords(note.graph, instructions, getAnalysis<MachineLoopInfo>());
        twins = writeTwin(function, note.graph, target, *calls, *printer, note.labelTables);
    }
    editDormantBody(note.graph, twins, !twins.empty() && calls->needsGate(function.getFunction()),
                    *target.emitter, *printer);
    if (!hasDebugInfo(function))
        return;
    hideOverwrittenValues(function, note.graph, twins, instructions);
    if (!twins.empty())
        printer->describeTwin(function, *scopes.moveTwin(function));
}

void MachinePass::raiseFlags(const Graph &graph)
{
    for (const Block &block : graph.blocks) {
        if (block.marker)
            printer->raiseFlag(SYMBOL_NAME(FLAG_HAS_MARKERS));
        for (const Step &step : block.steps) {
            if (target.instructions->usesCounterSegment(*step.instruction))
                printer->raiseFlag(SYMBOL_NAME(FLAG_USES_COUNTER_BASE));
        }
    }
}

} // namespace

Pass *createMachinePass()
{
    return new MachinePass();
}

} // namespace dbmbpf
