// The calls by which a program starts threads or processes, or sandboxes itself.
#pragma once

#include "layout/symbols.h"
#include "liveness.h"

#include <llvm/ADT/DenseMap.h>

namespace dbmbpf
{

// What the runtime is to be told before each of these instructions.
using Events = llvm::DenseMap<const llvm::MachineInstr *, llvm::SmallVector<runtime_event, 1>>;

// Runs on IR. Some events need code after their call, or right before it. Returns whether anything changed.
bool keepEventsOutOfTailCalls(llvm::Function &function);

Events findEvents(const llvm::MachineFunction &function, const Liveness &liveness,
                  const InstructionSet &instructions);

} // namespace dbmbpf
