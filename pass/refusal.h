#pragma once

#include "layout/note.h"

namespace llvm
{
class Function;
class TargetMachine;
} // namespace llvm

namespace dbmbpf
{

constexpr const char *notesOnlyAttribute = "dbmbpf-notes-only";

// Why a function can have no twin. This looks only at IR, because callers and callees that are compiled
// earlier depend on the answer.
note_refusal findRefusal(const llvm::Function &function, const llvm::TargetMachine &machine);

} // namespace dbmbpf
