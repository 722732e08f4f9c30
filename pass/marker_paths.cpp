#include "marker_paths.h"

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

// Clang sends every way out of a scope through one cleanup block, and stores in a variable where to go on
// from there. Without following that variable, a path would seem to enter by one way and leave by another.
bool isCleanupSelector(const Value *address)
{
    return isa<AllocaInst>(address) && all_of(address->users(), [](const User *user) {
               if (const auto *store = dyn_cast<StoreInst>(user))
                   return isa<ConstantInt>(store->getValueOperand());
               return isa<LoadInst>(user) && user->hasOneUser() && isa<SwitchInst>(user->user_back());
           });
}

// So many BEGINs of one region open at once all lack their END; following more would take exponential time.
constexpr size_t maxOpen = 4;

struct Path {
    BasicBlock *block;
    std::vector<Instruction *> open; // BEGINs, outermost first
    StoreInst *selection;            // the last store to a cleanup selector

    bool operator<(const Path &other) const
    {
        return std::tie(block, open, selection) < std::tie(other.block, other.open, other.selection);
    }
};

class Follower
{
public:
    Follower(Function &function, const RegionMarkers &markers) : function(function), markers(markers) {}
    RegionPaths run();

private:
    void visit(Path path);
    void passMarker(Instruction &marker, bool begins, Path &path);
    void passCall(CallInst &call, Path &path);
    void leave(Instruction &terminator, Path path);
    void unwindFrom(InvokeInst &invoke, Path path);
    size_t stillOpenAt(BasicBlock &pad, const Path &path) const;
    void closeAfterLongjmp();
    void push(Path path, BasicBlock *block);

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
    DenseMap<const Value *, bool> selectors;
    SmallPtrSet<Instruction *, 8> matchedEnds;
    MapVector<CallInst *, size_t> openAtSetjmp;
    size_t deepest = 0;
    bool hasLostTrack = false;
};

RegionPaths Follower::run()
{
    push({}, &function.getEntryBlock());
    while (!pending.empty()) {
        Path path = std::move(pending.back());
        pending.pop_back();
        visit(std::move(path));
    }
    closeAfterLongjmp();
    result.endsWithoutBegin.remove_if([&](Instruction *end) {
        return matchedEnds.contains(end) || hasLostTrack || !result.beginsCutBySuspension.empty();
    });
    return std::move(result);
}

void Follower::push(Path path, BasicBlock *block)
{
    path.block = block;
    if (seen.insert(path).second)
        pending.push_back(std::move(path));
}

void Follower::visit(Path path)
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
    leave(terminator, std::move(path));
}

void Follower::passMarker(Instruction &marker, bool begins, Path &path)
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
    // A loop came round without passing the END.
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

void Follower::passCall(CallInst &call, Path &path)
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

void Follower::leave(Instruction &terminator, Path path)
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
            push(std::move(path), chosen->getCaseSuccessor());
            return;
        }
    }
    for (BasicBlock *successor : successors(&terminator)) {
        if (successor->isLandingPad())
            unwindFrom(cast<InvokeInst>(terminator), path);
        else
            push(path, successor);
    }
}

void Follower::unwindFrom(InvokeInst &invoke, Path path)
{
    if (!path.open.empty()) {
        size_t kept = stillOpenAt(*invoke.getUnwindDest(), path);
        result.landingPads.insert(invoke.getLandingPadInst());
        require(result.endsOnUnwind, &invoke, path.open.size() - kept);
        path.open.resize(kept);
    }
    push(std::move(path), invoke.getUnwindDest());
}

// A handler is inside as many of the open regions as it leads to ENDs of; and inside all if, as in a
// service's main loop, it leads nowhere else.
size_t Follower::stillOpenAt(BasicBlock &pad, const Path &path) const
{
    const int open = static_cast<int>(path.open.size());
    int mostEnded = 0;
    bool leaves = false;
    // With the ENDs less the BEGINs on the way there.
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

// A longjmp may come from inside a region that this same function began after the setjmp.
void Follower::closeAfterLongjmp()
{
    for (auto [call, open] : openAtSetjmp) {
        if (open == 0)
            require(result.endsBefore, call->getNextNode(), deepest);
    }
}

} // namespace

RegionPaths followRegion(Function &function, const RegionMarkers &markers)
{
    return Follower(function, markers).run();
}

} // namespace dbmbpf
