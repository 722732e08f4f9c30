// Makes LLVM describe the two bodies of one machine function as two subprograms (debug_scopes.h says why).
//
// LLVM's DWARF writer makes one subprogram for each machine function. So it is shown each body as if that
// were a whole function: it is told that one function ends and the next begins, and while it looks, the other
// body's blocks are taken out of the function's list.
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

// Adds a row to the line table, for code to which LLVM gives none. Debuggers stop only at rows that are
// statements.
void printLine(llvm::MCStreamer &out, const llvm::DIScope &scope, unsigned line, bool isStatement);

// For a function that has a twin and debug information, the methods are called in the order given.
class DebugPrinter
{
public:
    explicit DebugPrinter(llvm::AsmPrinter &printer) : printer(printer) {}

    // Before the function is printed.
    void hideTwin(llvm::MachineFunction &function);
    // At the first instruction, when the writer has been through the dormant body. Does nothing if no twin is
    // hidden.
    void showTwin();
    void endDormant(const llvm::MachineBasicBlock &last);
    void beginTwin(llvm::DISubprogram &subprogram, const llvm::MachineBasicBlock &first,
                   llvm::MCSymbol *start);
    void endTwin(llvm::MCSymbol *end);
    // Gives the function its own subprogram back, once the writer has been told of the function's real end
    // and has ignored it. Does nothing if no function is waiting for that.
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
    llvm::Function *described = nullptr; // the function that restoreSubprogram() is to restore
    llvm::DISubprogram *dormantSubprogram = nullptr;
    llvm::MachineBasicBlock *firstOfTwin = nullptr;
    llvm::MCSymbol *twinStart = nullptr;
};

} // namespace dbmbpf
