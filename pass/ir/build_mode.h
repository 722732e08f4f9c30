// Which kind of build `--dbmbpf=` asked for.
//
// The driver tells the pass in an environment variable. With link-time optimization the machine pass runs
// later, in the linker, and on functions from builds of several kinds. So each function carries its own mode
// as an attribute.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace llvm
{
class Function;
} // namespace llvm

namespace dbmbpf
{

// Gives a function the mode from the environment, unless that is the default. Returns whether it did.
bool storeBuildMode(llvm::Function &function);
// One of the BUILD_ names in layout/symbols.h; empty for the default, BUILD_COUNT.
llvm::StringRef buildModeOf(const llvm::Function &function);

} // namespace dbmbpf
