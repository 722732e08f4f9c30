// The pass on machine code, which gives each function its twin and its note.
//
// It runs after register allocation and block placement, so the dormant body is the code of a plain build.
// MachinePass::instrument() takes a function through all stages, and is the place to start reading.
#pragma once

namespace llvm
{
class Pass;
} // namespace llvm

namespace dbmbpf
{

llvm::Pass *createMachinePass();

} // namespace dbmbpf
