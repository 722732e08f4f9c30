// What an instruction needs for its addresses, and what it does to the registers that those come from.
#pragma once

#include "arch/x86/names.h"

namespace dbmbpf::x86
{

AddressFlow addressFlow(const Names &names, const llvm::MachineInstr &instruction);

} // namespace dbmbpf::x86
