#include "analysis/checks.h"

#include "analysis/blocking_calls.h"
#include "analysis/short_loops.h"
#include "ir/marker.h"
#include "machine/queries.h"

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

// A limit for the sake of code size: each check takes about a hundred bytes.
constexpr size_t mostChecksInLoop = 12;
// Several checks on rare paths replace one in every iteration only if together they are passed less than this
// share of the time. The compiler's frequencies are rough guesses, so a near tie is not enough.
constexpr double worthwhileShare = 0.9;

using Blocks = SmallVector<const MachineBasicBlock *, mostChecksInLoop>;

// A volatile or atomic load, by which a loop may be waiting for another thread.
bool pollsMemory(const MachineInstr &instruction)
{
    return instruction.mayLoad() && any_of(instruction.memoperands(), [](const MachineMemOperand *access) {
               return !access->isUnordered();
           });
}

// A marker does the work of a check.
bool hasMarker(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) { return isMarker(assemblyText(instruction)); });
}

bool hasCall(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) { return instruction.isCall(); });
}

// A node of the control flow graph from which the blocks that have a check are cut out. One more node, the
// root, leads to all others.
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

class CheckFinder : CheckInputs
{
public:
    explicit CheckFinder(const CheckInputs &inputs) : CheckInputs(inputs) {}
    void checkAtCalls(const MachineBasicBlock &block);
    void checkLoop(const MachineLoop &loop);
    void checkOtherCycles(const MachineFunction &function);
    void checkBeforeLoops(const MachineFunction &function);

    Checks checks;

private:
    double frequencyOf(const MachineBasicBlock *block) const
    {
        return frequencies.getBlockFreqRelativeToEntryBlock(block);
    }
    bool isChecked(const MachineBasicBlock *block) const
    {
        return checkedBlocks.contains(block) || hasMarker(*block);
    }
    void checkAfter(const MachineInstr &call);
    bool isOverdueAfter(const MachineBasicBlock &block, bool isOverdue, const MachineInstr *&lastCall) const;
    bool mayRunForever(const MachineLoop &loop) const;
    Blocks blocksOfEveryIteration(const MachineLoop &loop) const;
    Optional<Blocks> blocksThatDoMore(const MachineLoop &loop) const;
    // These two consider only the places after the instruction `after`, if that is given. They fail if the
    // block has no place for a check.
    const MachineInstr *cheapestPlaceIn(const MachineBasicBlock &block,
                                        const MachineInstr *after = nullptr) const;
    bool addCheckIn(const MachineBasicBlock *block, const MachineInstr *after = nullptr);

    DenseSet<const MachineBasicBlock *> checkedBlocks;
};

bool callsOrPolls(const MachineBasicBlock &block)
{
    return any_of(block, [](const MachineInstr &instruction) {
        return instruction.isCall() || instruction.isInlineAsm() || pollsMemory(instruction);
    });
}

// A loop may be what the program does forever if it has no exit, if it is an outermost loop with others in
// it, or if it calls or polls memory. An inner loop is more likely to be hot, so it counts only if it calls
// or polls in most iterations. checkOtherCycles() covers its rarer calls.
bool CheckFinder::mayRunForever(const MachineLoop &loop) const
{
    auto oftenCallsOrPolls = [&](const MachineBasicBlock *block) {
        bool isFrequent = loop.isOutermost() || (loops.getLoopFor(block) == &loop &&
                                                 frequencyOf(block) > frequencyOf(loop.getHeader()) / 2);
        return isFrequent && callsOrPolls(*block);
    };
    return (loop.isOutermost() && !loop.isInnermost()) || loop.hasNoExitBlocks() ||
           any_of(loop.blocks(), oftenCallsOrPolls);
}

// The blocks that every complete iteration passes, the least frequent first. Among equals the last in the
// iteration comes first, because many loops are left in their first iteration, before they reach it.
Blocks CheckFinder::blocksOfEveryIteration(const MachineLoop &loop) const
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

// The blocks in which an iteration does more than compute: it calls, polls, or enters an inner loop.
// Iterations that pass none of them are like a loop that needs no check. None if there are too many, or if
// one has no place for a check.
Optional<Blocks> CheckFinder::blocksThatDoMore(const MachineLoop &loop) const
{
    Blocks blocks;
    for (const MachineBasicBlock *block : loop.blocks()) {
        auto entersInnerLoop = [&](const MachineBasicBlock *next) {
            return loop.contains(next) && loops.getLoopFor(next) != &loop;
        };
        if (loops.getLoopFor(block) != &loop ||
            !(callsOrPolls(*block) || any_of(block->successors(), entersInnerLoop)))
            continue;
        if (blocks.size() == mostChecksInLoop || !cheapestPlaceIn(*block))
            return None;
        blocks.push_back(block);
    }
    return blocks;
}

// The instruction before which a check costs least. Null if the block is empty, or the flags are live all
// through it.
const MachineInstr *CheckFinder::cheapestPlaceIn(const MachineBasicBlock &block,
                                                 const MachineInstr *after) const
{
    std::vector<RegisterSet> live = liveness.through(block);
    const MachineInstr *best = nullptr;
    unsigned bestCost = UINT_MAX;
    size_t index = 0;
    for (const MachineInstr &instruction : block) {
        unsigned cost = instructions.gateCost(live[index++]);
        bool isTooEarly = after != nullptr;
        after = after == &instruction ? nullptr : after;
        if (isTooEarly || instruction.isMetaInstruction() || instructions.isTargetMark(instruction))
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

bool CheckFinder::addCheckIn(const MachineBasicBlock *block, const MachineInstr *after)
{
    const MachineInstr *place = cheapestPlaceIn(*block, after);
    if (place) {
        checks.insert(place);
        checkedBlocks.insert(block);
    }
    return place != nullptr;
}

void CheckFinder::checkLoop(const MachineLoop &loop)
{
    // A computed goto makes each of its targets look like the header of an inner loop.
    if ((loop.getHeader()->hasAddressTaken() && !loop.isOutermost()) || !mayRunForever(loop))
        return;
    Blocks everyIteration = blocksOfEveryIteration(loop);
    if (any_of(everyIteration, [&](const MachineBasicBlock *block) { return isChecked(block); }))
        return;
    Optional<Blocks> occasional = !loop.hasNoExitBlocks() && hasShortIterations(loop, loops, frequencies)
                                      ? blocksThatDoMore(loop)
                                      : None;
    double occasionalFrequency = 0;
    for (const MachineBasicBlock *block : occasional.value_or(Blocks()))
        occasionalFrequency += frequencyOf(block);

    if (occasional && occasionalFrequency < frequencyOf(everyIteration.front()) * worthwhileShare) {
        for (const MachineBasicBlock *block : *occasional)
            addCheckIn(block);
        return;
    }
    // One check, in the first block that has a place for it. Any block of the loop is the last resort.
    append_range(everyIteration, loop.blocks());
    for (const MachineBasicBlock *block : everyIteration) {
        if (addCheckIn(block))
            return;
    }
}

void CheckFinder::checkAtCalls(const MachineBasicBlock &block)
{
    for (const MachineInstr &call : block) {
        if (!call.isCall())
            continue;
        if (calls.closesRecursion(call) && !isChecked(&block))
            addCheckIn(&block);
        if (isKnownToBlock(call) && !call.isReturn())
            checkAfter(call);
    }
}

void CheckFinder::checkAfter(const MachineInstr &call)
{
    if (addCheckIn(call.getParent(), &call))
        return;
    for (const MachineBasicBlock *next : call.getParent()->successors()) {
        if (!next->isEHPad())
            addCheckIn(next);
    }
}

// Covers the cycles that still have no check: rare paths through a loop, and cycles made by goto, which have
// no header. Each block of theirs that calls gets one, where its cost is small beside that of the call. A
// check at each target of a computed goto would slow an interpreter by several percent.
void CheckFinder::checkOtherCycles(const MachineFunction &function)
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
                addCheckIn(node->block);
        }
    }
}

// A check is overdue if, since the last one, the thread has made a call that may have taken long. Given
// whether one is at the block's start, returns whether one is at its end. Sets `lastCall` to the block's last
// such call, if it has any.
bool CheckFinder::isOverdueAfter(const MachineBasicBlock &block, bool isOverdue,
                                 const MachineInstr *&lastCall) const
{
    for (const MachineInstr &instruction : block) {
        if (checks.contains(&instruction) || isMarker(assemblyText(instruction)))
            isOverdue = false;
        if (instruction.isCall() && !calls.alwaysReturns(instruction)) {
            isOverdue = true;
            lastCall = &instruction;
        }
    }
    return isOverdue;
}

// Adds a check where one is overdue on the way into a loop that might not pass one soon. Only outermost loops
// need this: within another loop, the thread passes that one's check.
void CheckFinder::checkBeforeLoops(const MachineFunction &function)
{
    DenseSet<const MachineBasicBlock *> overdue;
    for (const MachineBasicBlock *block : ReversePostOrderTraversal<const MachineFunction *>(&function)) {
        const MachineInstr *lastCall = nullptr;
        bool isOverdueAtStart =
            any_of(block->predecessors(), [&](const auto *before) { return overdue.contains(before); });
        auto entersLoop = [&](const MachineBasicBlock *next) {
            const MachineLoop *loop = loops.getLoopFor(next);
            return loop && !loops.getLoopFor(block) && (!loop->isInnermost() || !mayRunForever(*loop));
        };
        bool isOverdue = isOverdueAfter(*block, isOverdueAtStart, lastCall);
        if (isOverdue && any_of(block->successors(), entersLoop))
            isOverdue = !addCheckIn(block, lastCall);
        if (isOverdue)
            overdue.insert(block);
    }
}

} // namespace

Checks findChecks(MachineFunction &function, const CheckInputs &inputs)
{
    CheckFinder finder(inputs);
    for (const MachineBasicBlock &block : function)
        finder.checkAtCalls(block);
    // Inner loops go first, since a check in one may also serve the loop around it.
    auto outerFirst = inputs.loops.getBase().getLoopsInPreorder();
    for (const MachineLoop *loop : reverse(outerFirst))
        finder.checkLoop(*loop);
    finder.checkOtherCycles(function);
    finder.checkBeforeLoops(function);
    return std::move(finder.checks);
}

} // namespace dbmbpf
