#include "ir/marker_paths.h"

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/IntrinsicInst.h>

#include <set>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Clang leads every way out of a scope through one cleanup block, and stores in a variable, the selector,
// where to go on from there. Paths must follow that variable, or one would seem to enter the cleanup block
// from a `break` and to leave it as a `return`.
bool isCleanupSelector(const Value *address)
{
    return isa<AllocaInst>(address) && all_of(address->users(), [](const User *user) {
               if (const auto *store = dyn_cast<StoreInst>(user))
                   return isa<ConstantInt>(store->getValueOperand());
               return isa<LoadInst>(user) && user->hasOneUser() && isa<SwitchInst>(user->user_back());
           });
}

// The most BEGINs of one region that a path keeps track of. With so many open at once, ENDs are surely
// missing, and the number of paths grows exponentially.
constexpr size_t maxOpen = 4;

// The state on reaching a block. Each distinct state is followed once.
struct Path {
    BasicBlock *block;
    std::vector<Instruction *> open; // the BEGINs that have had no END, outermost first
    StoreInst *selection;            // the last store to a cleanup selector

    bool operator<(const Path &other) const
    {
        return std::tie(block, open, selection) < std::tie(other.block, other.open, other.selection);
    }
};

class PathFollower
{
public:
    PathFollower(Function &function, const RegionMarkers &markers) : function(function), markers(markers) {}
    RegionPaths run();

private:
    void followBlock(Path path);
    void passMarker(Instruction &marker, bool begins, Path &path);
    void passCall(CallInst &call, Path &path);
    void passTerminator(Instruction &terminator, Path path);
    void unwindFrom(InvokeInst &invoke, Path path);
    size_t stillOpenAt(BasicBlock &pad, const Path &path) const;
    void closeAfterLongjmp();
    void continueIn(Path path, BasicBlock *block);

    // Notes that at least `count` ENDs are needed at `where`.
    template <typename Key> static void require(MapVector<Key *, size_t> &ends, Key *where, size_t count)
    {
        if (count > 0)
            ends[where] = std::max(ends[where], count);
    }

    Function &function;
    const RegionMarkers &markers;
    RegionPaths result;
    std::set<Path> seen;
    std::vector<Path> pending;
    DenseMap<const Value *, bool> selectors; // caches isCleanupSelector()
    SmallPtrSet<Instruction *, 8> matchedEnds;
    MapVector<CallInst *, size_t> openAtSetjmp; // the most BEGINs that are open at each setjmp
    size_t deepest = 0;                         // the most that are open anywhere
    bool hasLostTrack = false;                  // a BEGIN was dropped because of maxOpen
};

RegionPaths PathFollower::run()
{
    continueIn({}, &function.getEntryBlock());
    while (!pending.empty()) {
        Path path = std::move(pending.back());
        pending.pop_back();
        followBlock(std::move(path));
    }
    closeAfterLongjmp();
    // Warn of an END only if it is certain that no path leads to it from a BEGIN.
    result.endsWithoutBegin.remove_if([&](Instruction *end) {
        return matchedEnds.contains(end) || hasLostTrack || !result.beginsCutBySuspension.empty();
    });
    return std::move(result);
}

void PathFollower::continueIn(Path path, BasicBlock *block)
{
    path.block = block;
    if (seen.insert(path).second)
        pending.push_back(std::move(path));
}

void PathFollower::followBlock(Path path)
{
    for (Instruction &instruction : *path.block) {
        if (auto marker = markers.find(&instruction); marker != markers.end()) {
            passMarker(instruction, marker->second, path);
        } else if (auto *call = dyn_cast<CallInst>(&instruction)) {
            passCall(*call, path);
        } else if (auto *store = dyn_cast<StoreInst>(&instruction)) {
            auto [selector, isNew] = selectors.try_emplace(store->getPointerOperand());
            if (isNew)
                selector->second = isCleanupSelector(selector->first);
            if (selector->second)
                path.selection = store;
        }
    }
    Instruction &terminator = *path.block->getTerminator();
    passTerminator(terminator, std::move(path));
}

void PathFollower::passMarker(Instruction &marker, bool begins, Path &path)
{
    if (!begins) {
        if (path.open.empty()) {
            result.endsWithoutBegin.insert(&marker);
        } else {
            matchedEnds.insert(&marker);
            path.open.pop_back();
        }
        return;
    }
    // If this BEGIN is open already, a loop has come back to it without passing an END. That execution, and
    // those inside it, end here.
    auto again = find(path.open, &marker);
    require(result.endsBefore, &marker, path.open.end() - again);
    result.beginsWithoutEnd.insert(again, path.open.end());
    path.open.erase(again, path.open.end());

    if (path.open.size() < maxOpen || path.open.back()->getParent() == marker.getParent())
        path.open.push_back(&marker);
    else
        hasLostTrack = true;
    deepest = std::max(deepest, path.open.size());
}

void PathFollower::passCall(CallInst &call, Path &path)
{
    // A coroutine that suspends leaves its function, and may go on in another thread.
    if (call.getIntrinsicID() == Intrinsic::coro_save) {
        require<Instruction>(result.endsBefore, &call, path.open.size());
        result.beginsCutBySuspension.insert(path.open.begin(), path.open.end());
        path.open.clear();
    }
    if (isa<IntrinsicInst>(call))
        return;
    if (call.canReturnTwice())
        openAtSetjmp[&call] = std::max(openAtSetjmp[&call], path.open.size());
    else if (call.isMustTailCall())
        require<Instruction>(result.endsBefore, &call, path.open.size());
    else if (call.mayThrow() && !call.isInlineAsm() && !function.doesNotThrow())
        require(result.endsOnThrow, &call, path.open.size());
}

void PathFollower::passTerminator(Instruction &terminator, Path path)
{
    if (isa<ReturnInst>(terminator))
        result.beginsWithoutEnd.insert(path.open.begin(), path.open.end());
    if (isa<ReturnInst, ResumeInst>(terminator) && !path.block->getTerminatingMustTailCall())
        require(result.endsBefore, &terminator, path.open.size());

    if (auto *choice = dyn_cast<SwitchInst>(&terminator); choice && path.selection) {
        auto *load = dyn_cast<LoadInst>(choice->getCondition());
        if (load && load->getPointerOperand() == path.selection->getPointerOperand()) {
            auto chosen = choice->findCaseValue(cast<ConstantInt>(path.selection->getValueOperand()));
            if (chosen != choice->case_default())
                path.selection = nullptr;
            continueIn(std::move(path), chosen->getCaseSuccessor());
            return;
        }
    }
    for (BasicBlock *successor : successors(&terminator)) {
        if (successor->isLandingPad())
            unwindFrom(cast<InvokeInst>(terminator), path);
        else
            continueIn(path, successor);
    }
}

void PathFollower::unwindFrom(InvokeInst &invoke, Path path)
{
    if (!path.open.empty()) {
        size_t kept = stillOpenAt(*invoke.getUnwindDest(), path);
        result.landingPads.insert(invoke.getLandingPadInst());
        require(result.endsOnUnwind, &invoke, path.open.size() - kept);
        path.open.resize(kept);
    }
    continueIn(std::move(path), invoke.getUnwindDest());
}

// How many of the path's open BEGINs stay open in the handler at `pad`. That is as many as the handler can
// reach ENDs for. If it reaches no END, but also never returns or comes back to an open BEGIN, as in a
// service's main loop, all stay open.
size_t PathFollower::stillOpenAt(BasicBlock &pad, const Path &path) const
{
    const int open = static_cast<int>(path.open.size());
    int mostEnded = 0;
    bool leaves = false;
    // Each block, with the number of ENDs less the number of BEGINs on the way there.
    SetVector<std::pair<BasicBlock *, int>> reached;
    reached.insert({&pad, 0});
    for (size_t i = 0; i < reached.size() && mostEnded < open; i++) {
        auto [block, ended] = reached[i];
        bool goesOn = !isa<ReturnInst>(block->getTerminator());
        for (Instruction &instruction : *block) {
            auto marker = markers.find(&instruction);
            if (marker == markers.end())
                continue;
            if (is_contained(path.open, &instruction) || ended < -static_cast<int>(maxOpen)) {
                goesOn = false;
                break;
            }
            ended += marker->second ? -1 : 1;
            mostEnded = std::max(mostEnded, ended);
        }
        leaves |= !goesOn;
        for (BasicBlock *successor : successors(block)) {
            if (goesOn)
                reached.insert({successor, ended});
        }
    }
    return mostEnded == 0 && !leaves ? open : std::min(mostEnded, open);
}

// A longjmp may come from inside a region that this same function began after the setjmp. The runtime ends
// only the regions of deeper frames, so add ENDs after each setjmp that is outside the region.
void PathFollower::closeAfterLongjmp()
{
    for (auto [call, open] : openAtSetjmp) {
        if (open == 0)
            require(result.endsBefore, call->getNextNode(), deepest);
    }
}

} // namespace

RegionPaths followRegion(Function &function, const RegionMarkers &markers)
{
    return PathFollower(function, markers).run();
}

} // namespace dbmbpf
