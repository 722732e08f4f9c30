// Decides how an indirect jump in the twin is kept from going back to the dormant body.
//
// All code addresses that the program holds are in the dormant body, and it must never see one in the twin.
// There are three ways:
// - JumpTable: for a `switch`, the twin gets entries of its own in the jump table.
// - LabelTable: most computed gotos are `goto *table[i]` with a constant table, of which the twin gets a
//   copy.
// - Translated: any other jump adds the distance from its target to that target's twin
//   (TranslatedJumpEmitter). This always works, but is slower.
#pragma once

#include "graph/graph.h"

namespace dbmbpf
{

// For a block whose last step is an indirect jump. Sets its `indirectJump`, and for a table the fields that
// go with that.
void classifyIndirectJump(Block &block, const InstructionSet &instructions);

} // namespace dbmbpf
