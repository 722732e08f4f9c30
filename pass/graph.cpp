#include "graph.h"

#include "clock.h"
#include "dispatch.h"

#include <llvm/CodeGen/MachineBlockFrequencyInfo.h>
#include <llvm/CodeGen/MachineBranchProbabilityInfo.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Regions of inlined functions seem to be in a frame one byte deeper, so that a longjmp to the function that
// they were inlined into ends them. A landing pad may be an inlined function's too, and must not.
RuntimeArgument frameArgument(bool inlined)
{
    return {RuntimeArgument::Frame, inlined ? 1U : 0U};
}

RuntimeCall markerCall(const Marker &marker, const MachineInstr &statement)
{
    RuntimeArgument frame = frameArgument(wasInlined(marker, statement.getMF()->getFunction()));
    if (marker.begins && marker.isNamedAtRunTime()) {
        Register name = statement.getOperand(InlineAsm::MIOp_FirstOperand + 1).getReg();
        return {SYMBOL_NAME(SYMBOL_BEGIN_NAMED), {RuntimeArgument::InRegister, name}, frame};
    }
    return {marker.begins ? SYMBOL_NAME(SYMBOL_BEGIN) : SYMBOL_NAME(SYMBOL_END),
            {RuntimeArgument::Constant, marker.hash()},
            frame};
}

// Cuts machine blocks into blocks, one instruction at a time.
class Builder
{
public:
    Builder(MachineFunction &function, const GraphInputs &inputs) : function(function), inputs(inputs) {}
    Graph run();

private:
    // How the code that comes next is reached from the last block.
    enum class Link {
        Inside,
        Fall,
        Resume,
        None
    };

    void addMachineBlock(MachineBasicBlock &block);
    void addInstruction(MachineInstr &instruction);
    void addStep(MachineInstr &instruction);
    void continueInOpenBlock();
    bool leavesFlow(const MachineInstr &call) const;
    void callRuntime(Hook hook, const RuntimeCall &call);
    void addControlFlow(MachineInstr &instruction);
    void addDispatch();
    void finishMachineBlock();
    void startBlock(Hook hook);
    void createBlock(Hook hook);
    void addEdge(note_edge_kind kind, const MachineBasicBlock *target, double edgeFrequency);
    void leave(Link next);
    void resolveTargets();
    double frequencyOf(const MachineBasicBlock *successor) const;
    Block &last() { return graph.blocks.back(); }

    MachineFunction &function;
    const GraphInputs &inputs;
    Graph graph;

    MachineBasicBlock *parent = nullptr;
    Link link = Link::None;
    Hook pendingHook = Hook::None;
    bool isSurelySetjmp = false;
    bool endsUncertain = false; // the last block
    Registers live = 0;
    Frame frame;
    double frequency = 0;

    struct Unresolved {
        size_t block;
        size_t edge;
        const MachineBasicBlock *target;
    };
    std::vector<Unresolved> unresolved;
    DenseMap<const MachineBasicBlock *, unsigned> firstBlocks;
    DenseSet<const MachineBasicBlock *> gotoTargets;
    DenseSet<const MachineBasicBlock *> translatedTargets;
};

Graph Builder::run()
{
    graph.frames = findFrames(function);
    graph.slots = function.getContext().createTempSymbol();
    graph.hasClock = inputs.hasClock;
    graph.prologue = inputs.prologue;
    for (MachineBasicBlock &block : function)
        addMachineBlock(block);
    resolveTargets();
    return std::move(graph);
}

void Builder::addMachineBlock(MachineBasicBlock &block)
{
    parent = &block;
    frame = graph.frames[block.getNumber()];
    frequency = inputs.frequencies.getBlockFreqRelativeToEntryBlock(&block);
    std::vector<Registers> liveBefore = inputs.liveness.through(block);
    size_t index = 0;

    SmallVector<MachineInstr *, 0> preamble;
    auto next = block.begin();
    for (; next != block.end() && next->isMetaInstruction(); ++next, ++index) {
        preamble.push_back(&*next);
        frame.pass(*next);
    }
    live = liveBefore[index];
    firstBlocks[&block] = graph.blocks.size();
    createBlock(block.isEntryBlock() ? Hook::Entry : block.isEHPad() ? Hook::Catch : Hook::None);
    last().opensParent = true;
    last().preamble = std::move(preamble);
    if (last().hook != Hook::None)
        last().edges.push_back({block.isEHPad() ? NOTE_EDGE_RESUME : NOTE_EDGE_CALLED});

    for (; next != block.end(); ++next) {
        live = liveBefore[index++];
        addInstruction(*next);
        frame.pass(*next);
        last().liveAfter = liveBefore[index];
    }
    live = liveBefore[index];
    finishMachineBlock();
}

void Builder::addInstruction(MachineInstr &instruction)
{
    if (instruction.isMetaInstruction()) {
        last().steps.push_back({&instruction, live});
        return;
    }
    // Nothing may come between an indirect jump and its landing mark.
    bool isLandingMark = inputs.instructions.isLandingMark(instruction);
    if (isLandingMark)
        addStep(instruction);
    if (&instruction == graph.prologue.lateGate) {
        for (Block &block : graph.blocks)
            block.isBeforeGate = true;
        startBlock(Hook::LateGate);
    }
    if (inputs.checks.contains(&instruction)) {
        startBlock(Hook::LoopCheck);
        last().edges.push_back({NOTE_EDGE_CROSS});
    }
    if (auto events = inputs.events.find(&instruction); events != inputs.events.end()) {
        for (runtime_event event : events->second)
            callRuntime(Hook::Event, {SYMBOL_NAME(SYMBOL_EVENT), {RuntimeArgument::Constant, event}, {}});
    }
    if (Optional<Marker> marker = Marker::of(instruction)) {
        callRuntime(Hook::Marker, markerCall(*marker, instruction));
        last().marker = std::move(marker);
        last().preamble.push_back(&instruction);
        return;
    }
    if (isLandingMark)
        return;
    addStep(instruction);
    addControlFlow(instruction);
}

void Builder::addStep(MachineInstr &instruction)
{
    Optional<unsigned> size = graph.hasClock ? inputs.instructions.sizeOf(instruction) : 1;
    continueInOpenBlock();
    if (graph.hasClock && last().size > 0 && (!size || last().size == longestClockedBlock))
        startBlock(Hook::None);
    last().isLandingMark =
        last().hook != Hook::None && last().steps.empty() && inputs.instructions.isLandingMark(instruction);
    last().steps.push_back({&instruction, live});
    last().size += size.value_or(0);
    endsUncertain = !size;
}

void Builder::continueInOpenBlock()
{
    if (link != Link::Inside || last().isLandingMark || endsUncertain)
        startBlock(Hook::None);
}

// An interval may end in any callee but the code generator's helpers, and the caller's counters must then add
// up.
bool Builder::leavesFlow(const MachineInstr &call) const
{
    return !inputs.calls.alwaysReturns(call) || (graph.hasClock && calleeOperand(call)->isGlobal());
}

// The runtime may change the set of counters, so no flow passes through a call of it.
void Builder::callRuntime(Hook hook, const RuntimeCall &call)
{
    continueInOpenBlock();
    leave(Link::Resume);
    startBlock(hook);
    last().call = call;
}

void Builder::addControlFlow(MachineInstr &instruction)
{
    if (instruction.isReturn()) {
        leave(instruction.isBarrier() ? Link::None : Link::Fall);
    } else if (instruction.isIndirectBranch()) {
        addDispatch();
    } else if (instruction.isBranch()) {
        const MachineBasicBlock *target = branchTarget(instruction).getMBB();
        double taken = instruction.isBarrier() ? frequency : std::min(frequencyOf(target), frequency);
        addEdge(NOTE_EDGE_TAKEN, target, taken);
        frequency -= taken;
        link = instruction.isBarrier() ? Link::None : Link::Fall;
    } else if (instruction.isCall() && leavesFlow(instruction)) {
        leave(Link::Resume);
        if (mayReturnTwice(instruction))
            pendingHook = Hook::Setjmp;
        isSurelySetjmp = calleeOperand(instruction) != nullptr;
    } else if (instruction.getDesc().isTrap() ||
               (instruction.isInlineAsm() && mayLeaveThrough(assemblyText(instruction)))) {
        leave(Link::Resume);
    }
}

void Builder::addDispatch()
{
    classifyDispatch(last(), inputs.instructions);
    if (last().dispatch == Dispatch::Table) {
        for (const MachineBasicBlock *target : parent->successors())
            addEdge(NOTE_EDGE_TAKEN, target, frequencyOf(target));
        link = Link::None;
    } else {
        gotoTargets.insert(parent->succ_begin(), parent->succ_end());
        if (last().dispatch == Dispatch::Translated)
            translatedTargets.insert(parent->succ_begin(), parent->succ_end());
        leave(Link::None);
    }
}

void Builder::finishMachineBlock()
{
    const MachineBasicBlock *next = parent->getNextNode();
    bool fallsThrough = link != Link::None && next && parent->isSuccessor(next) && !next->isEHPad();
    if ((link == Link::Resume || endsUncertain) && fallsThrough)
        startBlock(Hook::None);
    if (fallsThrough)
        addEdge(NOTE_EDGE_FALL, next, frequency);
    else if (link == Link::Inside)
        leave(Link::None);
    pendingHook = Hook::None;
    endsUncertain = false;
}

void Builder::startBlock(Hook hook)
{
    if (hook == Hook::LoopCheck && (link == Link::Resume || endsUncertain))
        startBlock(Hook::None);
    if (hook == Hook::LoopCheck && link == Link::Inside && last().hook == Hook::None &&
        last().steps.empty() && last().opensParent) {
        last().hook = hook;
        return;
    }
    Link from = link;
    if (from == Link::Inside || from == Link::Fall)
        last().edges.push_back({NOTE_EDGE_FALL, static_cast<unsigned>(graph.blocks.size()), frequency});
    createBlock(hook != Hook::None ? hook : std::exchange(pendingHook, Hook::None));
    if (from == Link::Resume)
        last().edges.push_back({NOTE_EDGE_RESUME});
}

void Builder::createBlock(Hook hook)
{
    Block &block = graph.blocks.emplace_back();
    block.parent = parent;
    block.hook = hook;
    block.followsUncertain = std::exchange(endsUncertain, false);
    if (hook == Hook::Catch || hook == Hook::Setjmp)
        block.call = {SYMBOL_NAME(SYMBOL_UNWIND), {}, frameArgument(hook == Hook::Catch || !isSurelySetjmp)};
    block.live = block.liveAfter = live;
    block.frame = frame;
    block.frequency = frequency;
    link = Link::Inside;
}

void Builder::addEdge(note_edge_kind kind, const MachineBasicBlock *target, double edgeFrequency)
{
    unresolved.push_back({graph.blocks.size() - 1, last().edges.size(), target});
    last().edges.push_back({kind, 0, edgeFrequency});
}

void Builder::leave(Link next)
{
    last().edges.push_back({NOTE_EDGE_EXIT});
    link = next;
}

void Builder::resolveTargets()
{
    for (const Unresolved &edge : unresolved)
        graph.blocks[edge.block].edges[edge.edge].target = firstBlocks.lookup(edge.target);

    graph.jumpsSaveRegisters = any_of(graph.blocks, [&](const Block &block) {
        return block.dispatch == Dispatch::Translated && inputs.instructions.gateCost(block.liveAfter) != 1;
    });
    MCContext &context = function.getContext();
    for (Block &block : graph.blocks) {
        if (block.opensParent && gotoTargets.contains(block.parent)) {
            block.isTranslatedTarget = translatedTargets.contains(block.parent);
            if (block.isTranslatedTarget && graph.jumpsSaveRegisters)
                block.landing = context.createTempSymbol();
            block.edges.push_back({NOTE_EDGE_RESUME});
        }
        for (MCSymbol **symbol : {&block.start, &block.end, &block.twinStart, &block.afterHook})
            *symbol = context.createTempSymbol();
        if (block.hook != Hook::None) {
            for (MCSymbol **symbol : {&block.dormantResume, &block.twinResume, &block.unsure})
                *symbol = context.createTempSymbol();
        }
    }
}

double Builder::frequencyOf(const MachineBasicBlock *successor) const
{
    if (!parent->isSuccessor(successor))
        return 0;
    BranchProbability share = inputs.frequencies.getMBPI()->getEdgeProbability(parent, successor);
    return inputs.frequencies.getBlockFreqRelativeToEntryBlock(parent) * share.getNumerator() /
           BranchProbability::getDenominator();
}

} // namespace

DebugLoc Block::location() const
{
    if (marker)
        return preamble.front()->getDebugLoc();
    return steps.empty() || steps.front().instruction->isMetaInstruction()
               ? DebugLoc()
               : steps.front().instruction->getDebugLoc();
}

Graph buildGraph(MachineFunction &function, const GraphInputs &inputs)
{
    return Builder(function, inputs).run();
}

} // namespace dbmbpf
