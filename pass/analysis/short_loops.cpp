#include "analysis/short_loops.h"

#include "machine/queries.h"

#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{

bool hasShortIterations(const MachineLoop &loop, const MachineLoopInfo &loops,
                        const MachineBlockFrequencyInfo &frequencies)
{
    constexpr double instructionsInLongIteration = 48;
    double executed = 0;
    for (const MachineBasicBlock *block : loop.blocks()) {
        if (loops.getLoopFor(block) == &loop)
            executed += frequencies.getBlockFreqRelativeToEntryBlock(block) *
                        static_cast<double>(count_if(*block, isReal));
    }
    return executed <
           instructionsInLongIteration * frequencies.getBlockFreqRelativeToEntryBlock(loop.getHeader());
}

} // namespace dbmbpf
