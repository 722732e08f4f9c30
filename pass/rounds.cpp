#include "rounds.h"

#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{

bool hasShortRounds(const MachineLoop &loop, const MachineLoopInfo &loops,
                    const MachineBlockFrequencyInfo &frequencies)
{
    constexpr double longRound = 48;
    auto isReal = [](const MachineInstr &instruction) { return !instruction.isMetaInstruction(); };
    double executed = 0;
    for (const MachineBasicBlock *block : loop.blocks()) {
        if (loops.getLoopFor(block) == &loop)
            executed += frequencies.getBlockFreqRelativeToEntryBlock(block) *
                        static_cast<double>(count_if(*block, isReal));
    }
    return executed < longRound * frequencies.getBlockFreqRelativeToEntryBlock(loop.getHeader());
}

} // namespace dbmbpf
