// Prints a function's note, in the format that layout/note.h gives, and the room for its counters.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// All that is printed of a function beside its code.
struct FunctionNote {
    note_refusal refusal = NOTE_COUNTED;
    bool hasFramePointer = false;
    Graph graph;
    std::vector<LabelTable> labelTables;
    // Set by the Printer as it reaches each place.
    llvm::MCSymbol *symbol = nullptr;
    llvm::MCSymbol *codeStart = nullptr;
    llvm::MCSymbol *codeEnd = nullptr;
    llvm::MCSymbol *twinStart = nullptr;
    llvm::MCSymbol *twinEnd = nullptr;
};

// Keeps linkers from folding the function with an identical one. Its calls would then be counted in the
// other's row, or in none. `note.codeStart` must be set.
void preventFolding(llvm::MCStreamer &out, const llvm::MachineFunction &function, const FunctionNote &note);

// The linker keeps or drops the note together with the function.
void printNote(llvm::MCStreamer &out, const llvm::Function &function, const FunctionNote &note);

} // namespace dbmbpf
