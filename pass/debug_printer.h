// LLVM describes one machine function as one subprogram, and the twin must be another (see debug_scopes.h).
// So its writer of debug information is shown each body as if that were a whole function: it is told that one
// ends and the next begins, and the blocks of the other body are taken out of the list while it looks.
#pragma once

#include <llvm/CodeGen/MachineBasicBlock.h>

namespace llvm
{
class AsmPrinter;
class AsmPrinterHandler;
class DIScope;
class DISubprogram;
class Function;
class MCStreamer;
} // namespace llvm

namespace dbmbpf
{

bool hasDebugInfo(const llvm::MachineFunction &function);

// Adds a row to the line table, for code to which LLVM gives none. Debuggers stop only at statements.
void printLine(llvm::MCStreamer &out, const llvm::DIScope &scope, unsigned line, bool isStatement);

// Its functions are called in this order, for a function that has a twin and debug information.
class DebugPrinter
{
public:
    explicit DebugPrinter(llvm::AsmPrinter &printer) : printer(printer) {}

    // Before the function is printed.
    void hideTwin(llvm::MachineFunction &function);
    // At its first instruction, when the writer has looked at it. Does nothing if no twin is hidden.
    void showTwin();
    void endDormant(const llvm::MachineBasicBlock &last);
    void beginTwin(llvm::DISubprogram &subprogram, const llvm::MachineBasicBlock &first,
                   llvm::MCSymbol *start);
    void endTwin(llvm::MCSymbol *end);
    // When the writer has passed over the real end of the function. Does nothing if none is missing.
    void restoreSubprogram();

private:
    using Blocks = llvm::simple_ilist<llvm::MachineBasicBlock>;
    using Position = Blocks::iterator;

    llvm::AsmPrinterHandler &writer() const;
    void hide(Position begin, Position end);
    void show(Position before);
    void endBody(const llvm::MachineBasicBlock &inBody, llvm::MCSymbol *start, llvm::MCSymbol *end);

    llvm::AsmPrinter &printer;
    Blocks hidden;
    llvm::Function *described = nullptr;
    llvm::DISubprogram *dormantSubprogram = nullptr;
    llvm::MachineBasicBlock *firstOfTwin = nullptr;
    llvm::MCSymbol *twinStart = nullptr;
};

} // namespace dbmbpf
