// Chooses where a function's gate goes, and which source line it has, so that a debugger can step into the
// function.
//
// To step into a function, a debugger runs to where it takes the prologue to end. If the gate came before
// that place, it would lead a counting thread to the twin, and the debugger would never stop.
//
// gdb recognizes a prologue by its first instructions, so it stops at once in a function that starts with a
// gate. That is fine unless the arguments are found through the frame pointer, as at -O0: the debugger would
// show them before they are stored. Such a function gets a *late gate*. It, and the twin's first counter,
// come after the prologue.
#pragma once

#include "analysis/checks.h"
#include "analysis/events.h"
#include "analysis/liveness.h"

namespace dbmbpf
{

// Without debug information, all fields keep these values.
struct Prologue {
    // If the gate is late, the instruction that it goes before.
    const llvm::MachineInstr *lateGate = nullptr;
    // Otherwise the gate's line: that of the function's opening, or that of its first statement if `isEmpty`.
    llvm::DebugLoc entryLine;
    bool isEmpty = false; // the function's first instruction belongs to a statement
};

struct PrologueInputs {
    const InstructionSet &instructions;
    const Liveness &liveness;
    const Checks &checks;
    const Events &events;
    bool allowsLateGate;
};

Prologue findPrologue(const llvm::MachineFunction &function, const PrologueInputs &inputs);

} // namespace dbmbpf
