#include "ir/resolvers.h"

#include "arch/arch.h"
#include "layout/symbols.h"

#include <llvm/IR/GlobalIFunc.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

using namespace llvm;

namespace dbmbpf
{

bool isResolver(const Function &function)
{
    return any_of(function.users(), [](const User *user) { return isa<GlobalIFunc>(user); });
}

static bool mayCallAnnotatedCode(const Instruction &instruction)
{
    const auto *call = dyn_cast<CallBase>(&instruction);
    return call && !isa<IntrinsicInst>(call) && !call->isInlineAsm() &&
           !arch::isFeatureProbe(call->getCalledOperand()->getName());
}

bool prepareResolver(Function &function)
{
    if (!isResolver(function) || none_of(instructions(function), mayCallAnnotatedCode))
        return false;
    IRBuilder<> builder(&*function.getEntryBlock().getFirstInsertionPt());
    FunctionCallee callee =
        function.getParent()->getOrInsertFunction(SYMBOL_NAME(SYMBOL_BEFORE_RESOLVER), builder.getVoidTy());
    cast<Function>(callee.getCallee())->setVisibility(GlobalValue::HiddenVisibility);
    builder.CreateCall(callee)->setDoesNotThrow();
    return true;
}

} // namespace dbmbpf
