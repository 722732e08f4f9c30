// Finds the functions that cannot have a twin. Such a function is *refused*: it runs uncounted, and its note
// says why.
#pragma once

#include "layout/note.h"

namespace llvm
{
class Function;
class TargetMachine;
} // namespace llvm

namespace dbmbpf
{

// Returns NOTE_COUNTED for a function that can have one. This looks only at IR, because callers and callees
// that become machine code earlier already depend on the answer.
note_refusal findRefusal(const llvm::Function &function, const llvm::TargetMachine &machine);

} // namespace dbmbpf
