#pragma once

#include "debug_printer.h"
#include "note.h"

#include <llvm/CodeGen/AsmPrinterHandler.h>

namespace dbmbpf
{

// Prints, as LLVM prints each function, what cannot be said in machine instructions: the twin's section and
// symbol, data between blocks, and the note.
class Printer : public llvm::AsmPrinterHandler
{
public:
    explicit Printer(llvm::AsmPrinter &printer) : printer(printer), debug(printer) {}

    // About the function that is printed next.
    void setNote(FunctionNote next) { note = std::move(next); }
    void printAt(const llvm::MachineInstr &label, std::function<void(llvm::MCStreamer &)> print);
    // Adds a row to the line table, if there is a location. Only frame setup code has none of LLVM's.
    void printLineAt(const Cursor &at, const llvm::DILocation *location, bool isStatement);
    // Gives the twin a subprogram of its own. It must be complete.
    void describeTwin(llvm::MachineFunction &function, llvm::DISubprogram &subprogram);
    // One of those in layout/symbols.h.
    void raiseFlag(llvm::StringRef flag);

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
