// Adds to LLVM's output what machine instructions cannot express: the twin's section and symbol, data between
// blocks, rows of the line table, and the note.
//
// In the pass, to *print* is to write to the assembly or object file, as LLVM's AsmPrinter does. That happens
// after the machine pass is done with a function. So the machine pass stores here what is to be printed, and
// the AsmPrinter calls back as it goes through the function.
#pragma once

#include "debug/debug_printer.h"
#include "print/note.h"

#include <llvm/CodeGen/AsmPrinterHandler.h>

namespace dbmbpf
{

class Printer : public llvm::AsmPrinterHandler
{
public:
    explicit Printer(llvm::AsmPrinter &printer) : printer(printer), debug(printer) {}

    // About the function that is printed next, as are the three methods that follow.
    void setNote(FunctionNote next) { note = std::move(next); }
    // Has `print` called just before a label from InsertionPoint::label() is printed.
    void printAt(const llvm::MachineInstr &label, std::function<void(llvm::MCStreamer &)> print);
    // Adds a row to the line table, unless the location has no line. Use it before code that is flagged as
    // frame setup, to which LLVM gives no row.
    void printLineAt(const InsertionPoint &at, const llvm::DILocation *location, bool isStatement);
    // Has the twin described as `subprogram`. Its code must be complete.
    void describeTwin(llvm::MachineFunction &function, llvm::DISubprogram &subprogram);
    // Sets one of the FLAG_ names of layout/symbols.h for the whole object file.
    void raiseFlag(llvm::StringRef flag);

    // Called by the AsmPrinter.
    void beginFunction(const llvm::MachineFunction *function) override;
    void beginInstruction(const llvm::MachineInstr *instruction) override;
    void endBasicBlock(const llvm::MachineBasicBlock &block) override;
    void beginBasicBlock(const llvm::MachineBasicBlock &block) override;
    void markFunctionEnd() override;
    void endFunction(const llvm::MachineFunction *function) override;
    void endModule() override;
    void endInstruction() override {}
    void setSymbolSize(const llvm::MCSymbol *, uint64_t) override {}

private:
    bool hasTwin() const { return note && note->refusal == NOTE_COUNTED; }

    llvm::AsmPrinter &printer;
    DebugPrinter debug;
    llvm::DISubprogram *twinSubprogram = nullptr;
    llvm::Optional<FunctionNote> note;
    llvm::DenseMap<const llvm::MachineInstr *, std::function<void(llvm::MCStreamer &)>> insertions;
    llvm::SmallVector<llvm::StringRef, 2> flags;
    llvm::MCSection *dormantSection = nullptr;
    llvm::MCSymbol *twinSymbol = nullptr;
};

} // namespace dbmbpf
