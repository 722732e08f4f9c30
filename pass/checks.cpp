#include "checks.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{

static bool pollsMemory(const MachineInstr &instruction)
{
    return instruction.mayLoad() && any_of(instruction.memoperands(), [](const MachineMemOperand *access) {
               return !access->isUnordered();
           });
}

static bool callsOut(const MachineInstr &instruction)
{
    return instruction.isCall() || instruction.isInlineAsm();
}

// A loop that only computes ends by itself, and is often too tight to bear a check. One that calls out, polls
// memory or has no exit may be what the program does for good. An inner loop, which is more likely to be hot,
// must do so in most rounds, and not in a loop of its own.
static bool mayRunForGood(const MachineLoop &loop, const MachineLoopInfo &loops,
                          const MachineBlockFrequencyInfo &frequencies)
{
    uint64_t often = frequencies.getBlockFreq(loop.getHeader()).getFrequency() / 2;
    auto waitsOnOthers = [&](const MachineBasicBlock *block) {
        bool counts = loop.isOutermost() || (loops.getLoopFor(block) == &loop &&
                                             frequencies.getBlockFreq(block).getFrequency() > often);
        return counts && (any_of(*block, callsOut) || any_of(*block, pollsMemory));
    };
    return (loop.isOutermost() && !loop.isInnermost()) || loop.hasNoExitBlocks() ||
           any_of(loop.blocks(), waitsOnOthers);
}

namespace
{

class Finder
{
public:
    Finder(const Liveness &liveness, const InstructionSet &instructions, MachineDominatorTree &dominators)
        : liveness(liveness), instructions(instructions), dominators(dominators)
    {
    }
    void checkOnce(const MachineLoop &loop);
    void checkBeforeCall(const MachineBasicBlock &block);

    LoopChecks checks;

private:
    bool checkInBlock(const MachineBasicBlock &block);
    bool isCheckedEachRound(const MachineLoop &loop) const;

    const Liveness &liveness;
    const InstructionSet &instructions;
    MachineDominatorTree &dominators;
    DenseSet<const MachineBasicBlock *> checkedBlocks;
};

bool Finder::checkInBlock(const MachineBasicBlock &block)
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
    if (best) {
        checks.insert(best);
        checkedBlocks.insert(&block);
    }
    return best != nullptr;
}

// By the check of a loop inside it, which no round can go around.
bool Finder::isCheckedEachRound(const MachineLoop &loop) const
{
    SmallVector<MachineBasicBlock *, 4> latches;
    loop.getLoopLatches(latches);
    MachineBasicBlock *common = latches.front();
    for (MachineBasicBlock *latch : latches)
        common = dominators.findNearestCommonDominator(common, latch);
    for (const auto *node = dominators.getNode(common); node && loop.contains(node->getBlock());
         node = node->getIDom()) {
        if (checkedBlocks.contains(node->getBlock()))
            return true;
    }
    return false;
}

// The first block has a place unless it is empty or the flags are live all through it.
void Finder::checkOnce(const MachineLoop &loop)
{
    if (isCheckedEachRound(loop))
        return;
    for (const MachineBasicBlock *block : loop.getBlocks()) {
        if (checkInBlock(*block))
            return;
    }
}

void Finder::checkBeforeCall(const MachineBasicBlock &block)
{
    if (any_of(block, [](const MachineInstr &instruction) { return instruction.isCall(); }))
        checkInBlock(block);
}

} // namespace

LoopChecks findLoopChecks(MachineFunction &function, MachineLoopInfo &loops, MachineDominatorTree &dominators,
                          const MachineBlockFrequencyInfo &frequencies, const Liveness &liveness,
                          const InstructionSet &instructions)
{
    Finder finder(liveness, instructions, dominators);
    auto outerFirst = loops.getBase().getLoopsInPreorder();
    for (const MachineLoop *loop : reverse(outerFirst)) {
        if (mayRunForGood(*loop, loops, frequencies))
            finder.checkOnce(*loop);
    }
    // Cycles made by goto have no header that every round passes. A check at each target of a computed goto
    // would slow an interpreter by several percent; one beside each call is lost in the cost of the call.
    for (auto cycle = scc_begin(&function); !cycle.isAtEnd(); ++cycle) {
        auto lacksHeader = [&](const MachineBasicBlock *block) {
            return block->hasAddressTaken() || !loops.getLoopFor(block);
        };
        if (!cycle.hasCycle() || none_of(*cycle, lacksHeader))
            continue;
        for (const MachineBasicBlock *block : *cycle)
            finder.checkBeforeCall(*block);
    }
    return std::move(finder.checks);
}

} // namespace dbmbpf
