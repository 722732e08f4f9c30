#include "ir/ir_pass.h"

#include "ir/build_mode.h"
#include "ir/event_calls.h"
#include "ir/marker_lowering.h"
#include "ir/resolvers.h"

using namespace llvm;

namespace dbmbpf
{

PreservedAnalyses IrPass::run(Module &module, ModuleAnalysisManager &)
{
    bool changed = false;
    for (Function &function : module) {
        changed |= storeBuildMode(function);
        changed |= lowerMarkers(function);
        changed |= keepEventsOutOfTailCalls(function);
        changed |= prepareResolver(function);
    }
    return changed ? PreservedAnalyses::none() : PreservedAnalyses::all();
}

} // namespace dbmbpf
