// To step into a function, a debugger runs to where it takes the prologue to end. If the gate came before
// that place, it would lead a counting thread to the twin, and the debugger would never stop.
//
// gdb knows a prologue by its first instructions, so it stops at once in a function that starts with a gate.
// But where the arguments are found through the frame pointer, as at -O0, they would be wrong there. Then the
// gate, and the twin's first counter, come after the prologue.
#pragma once

#include "checks.h"
#include "events.h"
#include "liveness.h"

namespace dbmbpf
{

// Empty without debug information.
struct Prologue {
    const llvm::MachineInstr *lateGate = nullptr; // if the gate is not first, the statement that it precedes
    llvm::DebugLoc entryLine;                     // otherwise, the line of the gate
    bool isEmpty = false; // that is the first statement's line, not the function's own
};

struct PrologueInputs {
    const InstructionSet &instructions;
    const Liveness &liveness;
    const LoopChecks &checks;
    const Events &events;
    bool allowsLateGate;
};

Prologue findPrologue(const llvm::MachineFunction &function, const PrologueInputs &inputs);

} // namespace dbmbpf
