// The plugin's entry point. It adds two passes: one on IR before any optimization (ir/ir_pass.h), and one on
// the final machine code (machine_pass.h). cmake/layers.cmake lists the folders.
//
// LLVM 15 has no way for a plugin to add a machine pass. But the code generator builds its pipeline from the
// pass registry, in which constructors can be replaced. Near the end it runs FuncletLayout, which only
// matters on Windows, and then LiveDebugValues. So LiveDebugValues is moved to the place of the first, and
// dbmbpf's pass takes the place of the second. It sees the final code and its variables' locations, and is
// followed only by the repair of unwind information and by printing.
#include "ir/ir_pass.h"
#include "machine_pass.h"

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
    auto *funcletLayout = const_cast<PassInfo *>(registry.getPassInfo(&FuncletLayoutID));
    auto *debugValues = const_cast<PassInfo *>(registry.getPassInfo(&LiveDebugValuesID));
    funcletLayout->setNormalCtor(debugValues->getNormalCtor());
    debugValues->setNormalCtor(dbmbpf::createMachinePass);
}

void registerPasses(PassBuilder &builder)
{
    // ThinLTO gets here once for each of its threads.
    static std::once_flag installed;
    std::call_once(installed, installMachinePass);
    builder.registerPipelineStartEPCallback(
        [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(dbmbpf::IrPass()); });
}

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo()
{
    return {LLVM_PLUGIN_API_VERSION, "dbmbpf", "1", registerPasses};
}
