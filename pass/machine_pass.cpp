#include "machine_pass.h"

#include "bodies/dormant.h"
#include "bodies/twin.h"
#include "debug/debug_scopes.h"
#include "debug/debug_values.h"
#include "graph/graph_builder.h"
#include "graph/sites.h"
#include "ir/build_mode.h"
#include "layout/symbols.h"
#include "machine/queries.h"
#include "plan/counter_placement.h"
#include "plan/counter_pointers.h"
#include "plan/unrolling.h"
#include "trace/clock.h"
#include "trace/trace_plan.h"

#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineLoopInfo.h>
#include <llvm/CodeGen/RegisterUsageInfo.h>
#include <llvm/IR/LegacyPassManagers.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Code from -fPIC without -fPIE may go into a library. Only the driver knows that other code does.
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
    Printer *printer = nullptr; // owned by LLVM's AsmPrinter; null if the module cannot be counted
    Arch functionArch;          // for the last function; the printer calls it after the pass has returned
};

char MachinePass::ID;

// The AsmPrinter is a later pass of the same pass manager. It is not there if a pass on the whole module,
// such as the machine outliner, comes between the two.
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
        asmPrinter ? arch::findObstacle(first.getTarget()) : "the machine outliner is not supported";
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
    note.hasFramePointer = hasFramePointer(function);
    // Any other refused function still gets the hooks that call the runtime.
    if (note.refusal != NOTE_REFUSED_NAKED)
        instrument(function, note);
    printer->setNote(std::move(note));
    return true;
}

void MachinePass::instrument(MachineFunction &function, FunctionNote &note)
{
    functionArch = arch::forFunction(function, goesInLibrary(function));
    const InstructionSet &instructions = *functionArch.instructions;
    auto &loops = getAnalysis<MachineLoopInfo>();
    const auto &frequencies = getAnalysis<MachineBlockFrequencyInfo>();
    StringRef mode = buildModeOf(function.getFunction());
    bool hasTwin = note.refusal == NOTE_COUNTED;
    bool hasClock = hasTwin && (mode == BUILD_BBV || mode == BUILD_TRACE);

    // Find where the hooks go.
    auto *usage = getAnalysisIfAvailable<PhysicalRegisterUsageInfo>();
    Liveness liveness(function, instructions, usage ? usage->getRegUsageInfo(function.getFunction()) : None);
    Checks checks = findChecks(
        function, {instructions, *calls, liveness, loops, getAnalysis<MachineDominatorTree>(), frequencies});
    Events events = findEvents(function, liveness, instructions);
    Prologue prologue =
        hasTwin ? findPrologue(function, {instructions, liveness, checks, events, !hasClock}) : Prologue();

    // Cut the function into blocks.
    Graph &graph = note.graph;
    graph = buildGraph(function,
                       {instructions, *calls, liveness, checks, events, prologue, frequencies, hasClock});
    findSites(graph, instructions, hasTwin);
    raiseFlags(graph);

    // Plan the counters, and write both bodies.
    TwinBlocks twins;
    if (hasTwin) {
        placeCounters(graph, instructions);
        chooseUnrolling(graph, instructions);
        if (hasClock)
            planCharges(graph);
        planCounterPointers(graph, instructions, loops, frequencies);
        if (mode == BUILD_TRACE)
            planRecords(graph, instructions, loops);
        twins = writeTwin(function, graph, functionArch, *calls, *printer, note.labelTables);
    }
    editDormantBody(graph, twins, hasTwin && calls->needsGate(function.getFunction()), functionArch,
                    *printer);

    if (!hasDebugInfo(function))
        return;
    hideOverwrittenValues(function, graph, twins, instructions);
    if (hasTwin)
        printer->describeTwin(function, *scopes.moveTwin(function));
}

void MachinePass::raiseFlags(const Graph &graph)
{
    for (const Block &block : graph.blocks) {
        if (block.marker)
            printer->raiseFlag(SYMBOL_NAME(FLAG_HAS_MARKERS));
        for (const Step &step : block.steps) {
            if (functionArch.instructions->usesCounterBase(*step.instruction))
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
