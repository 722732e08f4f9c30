// Recognizes calls of the C and C++ libraries' functions that wait for another thread, for input or for time
// to pass.
#pragma once

namespace llvm
{
class MachineInstr;
} // namespace llvm

namespace dbmbpf
{

bool isKnownToBlock(const llvm::MachineInstr &call);

} // namespace dbmbpf
