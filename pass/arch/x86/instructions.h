// Answers InstructionSet's questions about x86-64 machine instructions.
#pragma once

#include "arch/arch.h"

namespace dbmbpf::x86
{

std::unique_ptr<InstructionSet> createInstructionSet(const llvm::MachineFunction &function, bool inLibrary);

} // namespace dbmbpf::x86
