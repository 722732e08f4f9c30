// A thread can start or stop counting only at a gate, a marker or a check. Checks are most of what a dormant
// program pays, so they go only where a thread could otherwise run on for long in the wrong body:
//
// - in every cycle that calls or polls, and in every recursion, at the place that is passed least often;
// - after a call that waits, since the thread may have slept through the start or end of a recording;
// - between any other call that may take long and a loop.
//
// A loop that only computes has none: it is often too tight to bear one, and it ends by itself.
#include "checks.h"

#include "marker.h"
#include "rounds.h"
#include "waits.h"

#include <llvm/ADT/PostOrderIterator.h>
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

bool hasCall(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) { return instruction.isCall(); });
}

// The control flow graph without the blocks that have a check. A root leads to all others.
struct UncheckedNode {
    const MachineBasicBlock *block = nullptr;
    std::vector<const UncheckedNode *> successors;
};

} // namespace
} // namespace dbmbpf

template <> struct llvm::GraphTraits<const dbmbpf::UncheckedNode *> {
    using NodeRef = const dbmbpf::UncheckedNode *;
    using ChildIteratorType = std::vector<NodeRef>::const_iterator;
    static NodeRef getEntryNode(NodeRef root) { return root; }
    // NOLINTBEGIN(readability-identifier-naming): LLVM's names
    static ChildIteratorType child_begin(NodeRef node) { return node->successors.begin(); }
    static ChildIteratorType child_end(NodeRef node) { return node->successors.end(); }
    // NOLINTEND(readability-identifier-naming)
};

namespace dbmbpf
{
namespace
{

class Finder : CheckInputs
{
public:
    explicit Finder(const CheckInputs &inputs) : CheckInputs(inputs) {}
    void checkCalls(const MachineBasicBlock &block);
    void checkLoop(const MachineLoop &loop);
    void checkOtherCycles(const MachineFunction &function);
    void checkBeforeLoops(const MachineFunction &function);

    LoopChecks checks;

private:
    double frequencyOf(const MachineBasicBlock *block) const
    {
        return frequencies.getBlockFreqRelativeToEntryBlock(block);
    }
    bool isChecked(const MachineBasicBlock *block) const
    {
        return checkedBlocks.contains(block) || hasMarker(*block);
    }
    bool isStaleAfter(const MachineBasicBlock &block, bool isStale, const MachineInstr *&lastCall) const;
    bool mayRunForGood(const MachineLoop &loop) const;
    Blocks passedByEachRound(const MachineLoop &loop) const;
    Optional<Blocks> sideRoads(const MachineLoop &loop) const;
    // Both look only past the instruction `after`, if there is one.
    const MachineInstr *placeIn(const MachineBasicBlock &block, const MachineInstr *after = nullptr) const;
    bool checkIn(const MachineBasicBlock *block, const MachineInstr *after = nullptr);

    DenseSet<const MachineBasicBlock *> checkedBlocks;
};

bool callsOrPolls(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) {
        return instruction.isCall() || instruction.isInlineAsm() || pollsMemory(instruction);
    });
}

// One that calls out, polls memory or has no exit may be what the program does for good. An inner loop, which
// is more likely to be hot, must do so in most rounds; checkOtherCycles() sees to its rarer calls.
bool Finder::mayRunForGood(const MachineLoop &loop) const
{
    auto waits = [&](const MachineBasicBlock *block) {
        bool counts = loop.isOutermost() || (loops.getLoopFor(block) == &loop &&
                                             frequencyOf(block) > frequencyOf(loop.getHeader()) / 2);
        return counts && callsOrPolls(*block);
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
            !(callsOrPolls(*block) || any_of(block->successors(), entersInnerLoop)))
            continue;
        if (blocks.size() == mostChecksInLoop || !placeIn(*block))
            return None;
        blocks.push_back(block);
    }
    return blocks;
}

// A block has a place unless it is empty or the flags are live all through it.
const MachineInstr *Finder::placeIn(const MachineBasicBlock &block, const MachineInstr *after) const
{
    std::vector<Registers> live = liveness.through(block);
    const MachineInstr *best = nullptr;
    unsigned bestCost = UINT_MAX;
    size_t index = 0;
    for (const MachineInstr &instruction : block) {
        unsigned cost = instructions.gateCost(live[index++]);
        bool isTooEarly = after != nullptr;
        after = after == &instruction ? nullptr : after;
        if (isTooEarly || instruction.isMetaInstruction() || instructions.isLandingMark(instruction))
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

bool Finder::checkIn(const MachineBasicBlock *block, const MachineInstr *after)
{
    const MachineInstr *place = placeIn(*block, after);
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
    if (any_of(always, [&](const MachineBasicBlock *block) { return isChecked(block); }))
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

void Finder::checkCalls(const MachineBasicBlock &block)
{
    for (const MachineInstr &call : block) {
        if (!call.isCall())
            continue;
        if (calls.closesRecursion(call) && !isChecked(&block))
            checkIn(&block);
        if (!isKnownToWait(call) || call.isReturn() || checkIn(&block, &call))
            continue;
        for (const MachineBasicBlock *next : block.successors()) {
            if (!next->isEHPad())
                checkIn(next);
        }
    }
}

// These are rare ways round a loop, and cycles made by goto, which have no header that every round passes. A
// check at each target of a computed goto would slow an interpreter by several percent; one beside each call
// is lost in the cost of the call.
void Finder::checkOtherCycles(const MachineFunction &function)
{
    std::vector<UncheckedNode> nodes(function.getNumBlockIDs());
    UncheckedNode root;
    for (const MachineBasicBlock &block : function) {
        if (isChecked(&block))
            continue;
        UncheckedNode &node = nodes[block.getNumber()];
        node.block = &block;
        root.successors.push_back(&node);
        for (const MachineBasicBlock *next : block.successors())
            node.successors.push_back(&nodes[next->getNumber()]);
    }
    for (auto cycle = scc_begin(static_cast<const UncheckedNode *>(&root)); !cycle.isAtEnd(); ++cycle) {
        for (const UncheckedNode *node : cycle.hasCycle() ? makeArrayRef(*cycle) : None) {
            if (hasCall(*node->block))
                checkIn(node->block);
        }
    }
}

// Whether the thread may have been away since it last passed a check. `lastCall` is where, if in this block.
bool Finder::isStaleAfter(const MachineBasicBlock &block, bool isStale, const MachineInstr *&lastCall) const
{
    for (const MachineInstr &instruction : block) {
        if (checks.contains(&instruction) || isMarker(assemblyText(instruction)))
            isStale = false;
        if (instruction.isCall() && !calls.alwaysReturns(instruction)) {
            isStale = true;
            lastCall = &instruction;
        }
    }
    return isStale;
}

// Only for a loop that is in no other. Within one, the thread passes a check soon enough.
void Finder::checkBeforeLoops(const MachineFunction &function)
{
    DenseSet<const MachineBasicBlock *> stale;
    for (const MachineBasicBlock *block : ReversePostOrderTraversal<const MachineFunction *>(&function)) {
        const MachineInstr *lastCall = nullptr;
        bool comesStale =
            any_of(block->predecessors(), [&](const auto *before) { return stale.contains(before); });
        auto entersLoop = [&](const MachineBasicBlock *next) {
            const MachineLoop *loop = loops.getLoopFor(next);
            return loop && !loops.getLoopFor(block) && (!loop->isInnermost() || !mayRunForGood(*loop));
        };
        if (isStaleAfter(*block, comesStale, lastCall) &&
            !(any_of(block->successors(), entersLoop) && checkIn(block, lastCall)))
            stale.insert(block);
    }
}

} // namespace

LoopChecks findLoopChecks(MachineFunction &function, const CheckInputs &inputs)
{
    Finder finder(inputs);
    for (const MachineBasicBlock &block : function)
        finder.checkCalls(block);
    auto outerFirst = inputs.loops.getBase().getLoopsInPreorder();
    for (const MachineLoop *loop : reverse(outerFirst))
        finder.checkLoop(*loop);
    finder.checkOtherCycles(function);
    finder.checkBeforeLoops(function);
    return std::move(finder.checks);
}

} // namespace dbmbpf
