// In a static program, ifunc resolvers run before there is a thread pointer, which gates need.
#pragma once

namespace llvm
{
class Function;
} // namespace llvm

namespace dbmbpf
{

bool isResolver(const llvm::Function &function);

// Runs on IR. Makes a resolver that calls anything call the runtime first: see runtime/resolvers.c. Returns
// whether anything changed.
bool prepareResolver(llvm::Function &function);

} // namespace dbmbpf
