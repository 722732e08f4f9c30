// A debugger sets a breakpoint once in each function that has the line or the name. So the twin must be a
// function of its own in the debug information, with the dormant body's name and copies of its scopes.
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
    // Copies the static variables and `using` declarations of functions. LLVM reads those before any code.
    void copyDeclarations(llvm::Module &module);
    // Moves the instructions and stack variables of the function's twin to its own subprogram, and returns
    // that.
    llvm::DISubprogram *moveTwin(llvm::MachineFunction &function);

private:
    llvm::DISubprogram *copyOf(llvm::DISubprogram &subprogram);
    llvm::DILocalScope *copyOf(llvm::DILocalScope &scope);
    llvm::DILocation *copyOf(llvm::DILocation &location);
    template <typename Node> Node *inCopiedScope(const Node &node, unsigned scopeOperand = 0);
    void move(llvm::MachineInstr &instruction);

    llvm::DenseMap<const llvm::MDNode *, llvm::MDNode *> copies;
};

} // namespace dbmbpf
