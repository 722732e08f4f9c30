// The pass on IR, which runs before any optimization. It does what can only be done while the code is still
// as the user wrote it.
#pragma once

#include <llvm/IR/PassManager.h>

namespace dbmbpf
{

struct IrPass : llvm::PassInfoMixin<IrPass> {
    static llvm::PreservedAnalyses run(llvm::Module &module, llvm::ModuleAnalysisManager &);
    // Makes LLVM run it even where optional passes are skipped.
    static bool isRequired() { return true; }
};

} // namespace dbmbpf
