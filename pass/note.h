#pragma once

#include "graph.h"

namespace dbmbpf
{

struct FunctionNote {
    note_refusal refusal = NOTE_COUNTED;
    bool hasFramePointer = false;
    Graph graph;
    std::vector<LabelTable> labelTables;
    llvm::MCSymbol *symbol = nullptr;
    llvm::MCSymbol *codeStart = nullptr;
    llvm::MCSymbol *codeEnd = nullptr;
    llvm::MCSymbol *twinStart = nullptr;
    llvm::MCSymbol *twinEnd = nullptr;
};

// Call this at the function's first byte. It keeps linkers from folding the function with an identical one,
// whose calls would then be counted in the other's row, or in none.
void preventFolding(llvm::MCStreamer &out, const llvm::MachineFunction &function, const FunctionNote &note);

// Prints the function's note and its counters. The linker keeps or drops them with the function.
void printNote(llvm::MCStreamer &out, const llvm::Function &function, const FunctionNote &note);

} // namespace dbmbpf
