// Finds where in a machine function the runtime is to be told of events (ir/event_calls.h). Some are told
// before their call, some after it, and some on both sides.
#pragma once

#include "analysis/liveness.h"
#include "layout/symbols.h"

#include <llvm/ADT/DenseMap.h>

namespace dbmbpf
{

// The events to report before each of these instructions, in order.
using Events = llvm::DenseMap<const llvm::MachineInstr *, llvm::SmallVector<runtime_event, 1>>;

Events findEvents(const llvm::MachineFunction &function, const Liveness &liveness,
                  const InstructionSet &instructions);

} // namespace dbmbpf
