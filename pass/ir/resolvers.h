// Prepares ifunc resolvers. They run while a module is still being relocated, and in a static program before
// there is a thread pointer, which gates need.
#pragma once

namespace llvm
{
class Function;
} // namespace llvm

namespace dbmbpf
{

bool isResolver(const llvm::Function &function);

// If the function is a resolver that may call annotated code, makes it call SYMBOL_BEFORE_RESOLVER in the
// runtime first. Returns whether anything changed.
bool prepareResolver(llvm::Function &function);

} // namespace dbmbpf
