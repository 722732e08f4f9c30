// Gives the twin a subprogram of its own in the debug information.
//
// A debugger sets a breakpoint once in each function that has the line or the name. Were both bodies one
// function, only one of them would get the breakpoint. So the twin is a second function of the same name,
// with copies of the dormant body's scopes and variables.
#pragma once

#include <llvm/ADT/DenseMap.h>

namespace llvm
{
class DILocalScope;
class DILocation;
class DISubprogram;
class MachineFunction;
class MachineInstr;
class MDNode;
class Module;
} // namespace llvm

namespace dbmbpf
{

class TwinScopes
{
public:
    // Copies the static variables and `using` declarations within functions. Call this before any function is
    // printed, since LLVM reads those at the start of the module.
    void copyDeclarations(llvm::Module &module);
    // Moves the twin's instructions and stack variables to the copied scopes, and returns the twin's
    // subprogram.
    llvm::DISubprogram *moveTwin(llvm::MachineFunction &function);

private:
    llvm::DISubprogram *copyOf(llvm::DISubprogram &subprogram);
    llvm::DILocalScope *copyOf(llvm::DILocalScope &scope);
    llvm::DILocation *copyOf(llvm::DILocation &location);
    template <typename Node> Node *inCopiedScope(const Node &node, unsigned scopeOperand = 0);
    void move(llvm::MachineInstr &instruction);

    llvm::DenseMap<const llvm::MDNode *, llvm::MDNode *> copies; // indexed by the original
};

} // namespace dbmbpf
