#include "checks.h"

#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{

// A loop that only computes ends by itself, and is often too tight to bear a check. One that calls out, polls
// memory or has no exit may be what the program does for good.
static bool mayRunForGood(const MachineLoop &loop)
{
    auto waitsOnOthers = [](const MachineInstr &instruction) {
        return instruction.isCall() || instruction.isInlineAsm() ||
               (instruction.mayLoad() &&
                any_of(instruction.memoperands(),
                       [](const MachineMemOperand *access) { return !access->isUnordered(); }));
    };
    return !loop.isInnermost() || loop.hasNoExitBlocks() ||
           any_of(loop.blocks(),
                  [&](const MachineBasicBlock *block) { return any_of(*block, waitsOnOthers); });
}

static const MachineInstr *cheapestPlace(const MachineBasicBlock &block, const Liveness &liveness,
                                         const InstructionSet &instructions)
{
    std::vector<Registers> live = liveness.through(block);
    const MachineInstr *best = nullptr;
    unsigned bestCost = UINT_MAX;
    size_t index = 0;
    for (const MachineInstr &instruction : block) {
        unsigned cost = instructions.gateCost(live[index++]);
        if (instruction.isMetaInstruction() || instructions.isLandingMark(instruction))
            continue;
        if (cost != 0 && cost < bestCost) {
            best = &instruction;
            bestCost = cost;
        }
        if (instruction.isTerminator())
            break;
    }
    return best;
}

LoopChecks findLoopChecks(const MachineLoopInfo &loops, const Liveness &liveness,
                          const InstructionSet &instructions)
{
    LoopChecks checks;
    for (const MachineLoop *loop : loops) {
        if (!mayRunForGood(*loop))
            continue;
        // The header comes first, and has a place unless it is empty or the flags are live all through it.
        for (const MachineBasicBlock *block : loop->blocks()) {
            if (const MachineInstr *place = cheapestPlace(*block, liveness, instructions)) {
                checks.insert(place);
                break;
            }
        }
    }
    return checks;
}

} // namespace dbmbpf
