// Recognizes the calls that the runtime must hear of: those by which a program starts a thread or a process,
// or sandboxes itself. Each is an *event*. analysis/events.h finds where in the machine code to report them.
#pragma once

#include "layout/symbols.h"

#include <llvm/ADT/Optional.h>

namespace llvm
{
class CallBase;
class Function;
} // namespace llvm

namespace dbmbpf
{

llvm::Optional<runtime_event> eventOf(const llvm::CallBase &call);
// Whether the runtime replaces one of the call's arguments with a function of its own. It must then be called
// immediately before the call.
bool changesArguments(runtime_event event);

// A tail call has no room for a call of the runtime after it, and a conditional one has none immediately
// before it. This keeps the calls that need such room from becoming tail calls. Returns whether anything
// changed.
bool keepEventsOutOfTailCalls(llvm::Function &function);

} // namespace dbmbpf
