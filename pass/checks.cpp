// Checks are most of what a dormant program pays, and most run in short loops that never needed one. So they
// go only in loops that may run for good, and there in the place that is passed least often.
#include "checks.h"

#include "marker.h"
#include "rounds.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Each check takes about a hundred bytes.
constexpr size_t mostChecksInLoop = 12;
// Several checks replace one if they are passed less often than this, by the compiler's rough guess.
constexpr double worthwhileShare = 0.9;

using Blocks = SmallVector<const MachineBasicBlock *, mostChecksInLoop>;

bool pollsMemory(const MachineInstr &instruction)
{
    return instruction.mayLoad() && any_of(instruction.memoperands(), [](const MachineMemOperand *access) {
               return !access->isUnordered();
           });
}

// Control crosses there anyway.
bool hasMarker(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) { return isMarker(assemblyText(instruction)); });
}

class Finder : CheckInputs
{
public:
    explicit Finder(const CheckInputs &inputs) : CheckInputs(inputs) {}
    void checkLoop(const MachineLoop &loop);
    void checkBeforeCall(const MachineBasicBlock &block);

    LoopChecks checks;

private:
    double frequencyOf(const MachineBasicBlock *block) const
    {
        return frequencies.getBlockFreqRelativeToEntryBlock(block);
    }
    bool waitsOnOthers(const MachineBasicBlock &block, bool byAnyCall) const;
    bool mayRunForGood(const MachineLoop &loop) const;
    Blocks passedByEachRound(const MachineLoop &loop) const;
    Optional<Blocks> sideRoads(const MachineLoop &loop) const;
    const MachineInstr *placeIn(const MachineBasicBlock &block) const;
    bool checkIn(const MachineBasicBlock *block);

    DenseSet<const MachineBasicBlock *> checkedBlocks;
};

bool Finder::waitsOnOthers(const MachineBasicBlock &block, bool byAnyCall) const
{
    return any_of(block, [&](const MachineInstr &instruction) {
        return instruction.isInlineAsm() || pollsMemory(instruction) ||
               (instruction.isCall() && (byAnyCall || !calls.onlyComputes(instruction)));
    });
}

// A loop that only computes ends by itself, and is often too tight to bear a check. One that calls out, polls
// memory or has no exit may be what the program does for good. An inner loop, which is more likely to be hot,
// must do so in most rounds, not in a loop of its own, and with a call that does more than compute.
bool Finder::mayRunForGood(const MachineLoop &loop) const
{
    auto waits = [&](const MachineBasicBlock *block) {
        bool counts = loop.isOutermost() || (loops.getLoopFor(block) == &loop &&
                                             frequencyOf(block) > frequencyOf(loop.getHeader()) / 2);
        return counts && waitsOnOthers(*block, loop.isOutermost());
    };
    return (loop.isOutermost() && !loop.isInnermost()) || loop.hasNoExitBlocks() ||
           any_of(loop.blocks(), waits);
}

// The rarest first. That is the last, unless it is in an inner loop: many loops leave in their first round.
Blocks Finder::passedByEachRound(const MachineLoop &loop) const
{
    SmallVector<MachineBasicBlock *, 4> latches;
    loop.getLoopLatches(latches);
    MachineBasicBlock *last = latches.front();
    for (MachineBasicBlock *latch : latches)
        last = dominators.findNearestCommonDominator(last, latch);
    Blocks blocks;
    for (const auto *node = dominators.getNode(last); node && loop.contains(node->getBlock());
         node = node->getIDom())
        blocks.push_back(node->getBlock());
    stable_sort(blocks, [&](const auto *a, const auto *b) { return frequencyOf(a) < frequencyOf(b); });
    return blocks;
}

// The blocks where a round stops merely computing, if they are few. The rounds that pass none are like a loop
// that needs no check.
Optional<Blocks> Finder::sideRoads(const MachineLoop &loop) const
{
    Blocks blocks;
    for (const MachineBasicBlock *block : loop.blocks()) {
        auto entersInnerLoop = [&](const MachineBasicBlock *next) {
            return loop.contains(next) && loops.getLoopFor(next) != &loop;
        };
        if (loops.getLoopFor(block) != &loop ||
            !(waitsOnOthers(*block, true) || any_of(block->successors(), entersInnerLoop)))
            continue;
        if (blocks.size() == mostChecksInLoop || !placeIn(*block))
            return None;
        blocks.push_back(block);
    }
    return blocks;
}

// A block has a place unless it is empty or the flags are live all through it.
const MachineInstr *Finder::placeIn(const MachineBasicBlock &block) const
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

bool Finder::checkIn(const MachineBasicBlock *block)
{
    const MachineInstr *place = placeIn(*block);
    if (place) {
        checks.insert(place);
        checkedBlocks.insert(block);
    }
    return place != nullptr;
}

void Finder::checkLoop(const MachineLoop &loop)
{
    // A computed goto makes each of its targets seem a loop.
    if ((loop.getHeader()->hasAddressTaken() && !loop.isOutermost()) || !mayRunForGood(loop))
        return;
    Blocks always = passedByEachRound(loop);
    if (any_of(always, [&](const MachineBasicBlock *block) {
            return checkedBlocks.contains(block) || hasMarker(*block);
        }))
        return;
    Optional<Blocks> sides =
        !loop.hasNoExitBlocks() && hasShortRounds(loop, loops, frequencies) ? sideRoads(loop) : None;
    double sideFrequency = 0;
    for (const MachineBasicBlock *block : sides.value_or(Blocks()))
        sideFrequency += frequencyOf(block);

    if (sides && sideFrequency < frequencyOf(always.front()) * worthwhileShare) {
        for (const MachineBasicBlock *block : *sides)
            checkIn(block);
        return;
    }
    append_range(always, loop.blocks());
    for (const MachineBasicBlock *block : always) {
        if (checkIn(block))
            return;
    }
}

void Finder::checkBeforeCall(const MachineBasicBlock &block)
{
    if (any_of(block, [](const MachineInstr &instruction) { return instruction.isCall(); }))
        checkIn(&block);
}

} // namespace

LoopChecks findLoopChecks(MachineFunction &function, const CheckInputs &inputs)
{
    Finder finder(inputs);
    auto outerFirst = inputs.loops.getBase().getLoopsInPreorder();
    for (const MachineLoop *loop : reverse(outerFirst))
        finder.checkLoop(*loop);
    // Cycles made by goto have no header that every round passes. A check at each target of a computed goto
    // would slow an interpreter by several percent; one beside each call is lost in the cost of the call.
    for (auto cycle = scc_begin(&function); !cycle.isAtEnd(); ++cycle) {
        auto lacksHeader = [&](const MachineBasicBlock *block) {
            return block->hasAddressTaken() || !inputs.loops.getLoopFor(block);
        };
        if (!cycle.hasCycle() || none_of(*cycle, lacksHeader))
            continue;
        for (const MachineBasicBlock *block : *cycle)
            finder.checkBeforeCall(*block);
    }
    return std::move(finder.checks);
}

} // namespace dbmbpf
