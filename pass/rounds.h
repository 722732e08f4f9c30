#pragma once

namespace llvm
{
class MachineBlockFrequencyInfo;
class MachineLoop;
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// Whether a round of the loop, apart from its inner loops, is so short that one more instruction shows.
bool hasShortRounds(const llvm::MachineLoop &loop, const llvm::MachineLoopInfo &loops,
                    const llvm::MachineBlockFrequencyInfo &frequencies);

} // namespace dbmbpf
