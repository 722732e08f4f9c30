#pragma once

namespace llvm
{
class MachineInstr;
} // namespace llvm

namespace dbmbpf
{

// Whether a call is of one of the C and C++ libraries' functions that wait for another thread, input or time.
bool isKnownToWait(const llvm::MachineInstr &call);

} // namespace dbmbpf
