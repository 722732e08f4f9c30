// Tells the loops in which each added instruction costs measurable time.
#pragma once

namespace llvm
{
class MachineBlockFrequencyInfo;
class MachineLoop;
class MachineLoopInfo;
} // namespace llvm

namespace dbmbpf
{

// Whether an average iteration, without those of inner loops, is that short. It goes by the compiler's
// estimates of how often blocks run.
bool hasShortIterations(const llvm::MachineLoop &loop, const llvm::MachineLoopInfo &loops,
                        const llvm::MachineBlockFrequencyInfo &frequencies);

} // namespace dbmbpf
