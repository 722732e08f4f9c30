// Small questions about LLVM's machine code, whose answers need no knowledge of the instruction set.
#pragma once

#include <llvm/CodeGen/MachineInstr.h>

namespace dbmbpf
{

// False for labels, unwind directives, debug values and the like, which come to no bytes of code.
inline bool isReal(const llvm::MachineInstr &instruction)
{
    return !instruction.isMetaInstruction();
}

// The text of an inline assembly statement; empty for any other instruction.
llvm::StringRef assemblyText(const llvm::MachineInstr &instruction);
// The function that an operand names, or null.
const llvm::Function *namedFunction(const llvm::MachineOperand &operand);
// The operand that holds a direct branch's target.
llvm::MachineOperand &branchTarget(llvm::MachineInstr &branch);

bool hasFramePointer(const llvm::MachineFunction &function);
bool hasDebugInfo(const llvm::MachineFunction &function);
// To LLVM, the twin is a part of the same machine function that lies in another section.
bool isInTwin(const llvm::MachineBasicBlock &block);

} // namespace dbmbpf
