#pragma once

#include <llvm/IR/PassManager.h>

namespace dbmbpf
{

// Turns the markers of dbmbpf.h and of ZRay into lowered ones, and ends each region on every way out of its
// function. It runs before inlining, while those ways are still the ones that the user wrote.
struct MarkerLowering : llvm::PassInfoMixin<MarkerLowering> {
    static llvm::PreservedAnalyses run(llvm::Module &module, llvm::ModuleAnalysisManager &);
    static bool isRequired() { return true; }
};

} // namespace dbmbpf
