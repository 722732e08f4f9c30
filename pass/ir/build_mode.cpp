#include "ir/build_mode.h"

#include "layout/symbols.h"

#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

static constexpr StringLiteral buildAttribute = "dbmbpf-build";

bool storeBuildMode(Function &function)
{
    StringRef mode = getenv(PASS_BUILD_VARIABLE);
    if (mode.empty() || mode == BUILD_COUNT || function.isDeclaration())
        return false;
    function.addFnAttr(buildAttribute, mode);
    return true;
}

StringRef buildModeOf(const Function &function)
{
    return function.getFnAttribute(buildAttribute).getValueAsString();
}

} // namespace dbmbpf
