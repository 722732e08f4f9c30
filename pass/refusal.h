#pragma once

#include "layout/note.h"

#include <llvm/ADT/StringRef.h>

namespace llvm
{
class Function;
class TargetMachine;
} // namespace llvm

namespace dbmbpf
{

// Holds one of the BUILD_ names, unless that is the default.
constexpr const char *buildAttribute = "dbmbpf-build";
llvm::StringRef buildOf(const llvm::Function &function);

// Why a function can have no twin. This looks only at IR, because callers and callees that are compiled
// earlier depend on the answer.
note_refusal findRefusal(const llvm::Function &function, const llvm::TargetMachine &machine);

} // namespace dbmbpf
