#pragma once

namespace llvm
{
class Pass;
} // namespace llvm

namespace dbmbpf
{

// The pass that gives each function its twin and its note.
llvm::Pass *createMachinePass();

} // namespace dbmbpf
