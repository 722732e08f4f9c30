// The plugin's entry point.
//
// LLVM 15 has no hook for a plugin's machine pass, but the code generator builds its pipeline from the
// pass registry. FuncletLayout, which only matters on Windows, gives up its place to LiveDebugValues, and
// ours takes that of LiveDebugValues. So it sees the final code and its variable locations, and is followed
// only by the repair of unwind information and by printing.
#include "machine_pass.h"
#include "marker_lowering.h"

#include <llvm/CodeGen/Passes.h>
#include <llvm/InitializePasses.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>

#include <mutex>

using namespace llvm;

namespace
{

void installMachinePass()
{
    PassRegistry &registry = *PassRegistry::getPassRegistry();
    initializeCodeGen(registry);
    auto *idle = const_cast<PassInfo *>(registry.getPassInfo(&FuncletLayoutID));
    auto *debugValues = const_cast<PassInfo *>(registry.getPassInfo(&LiveDebugValuesID));
    idle->setNormalCtor(debugValues->getNormalCtor());
    debugValues->setNormalCtor(dbmbpf::createMachinePass);
}

void registerPasses(PassBuilder &builder)
{
    // ThinLTO gets here once for each of its threads.
    static std::once_flag installed;
    std::call_once(installed, installMachinePass);
    builder.registerPipelineStartEPCallback(
        [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(dbmbpf::MarkerLowering()); });
}

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo()
{
    return {LLVM_PLUGIN_API_VERSION, "dbmbpf", "1", registerPasses};
}
