#pragma once

#include "x86/names.h"

namespace dbmbpf::x86
{

// The first operand of the address that it reads or writes.
llvm::Optional<unsigned> findAddress(const llvm::MachineInstr &instruction);
AddressFlow addressFlow(const Names &names, const llvm::MachineInstr &instruction);

} // namespace dbmbpf::x86
