#include "graph/graph_builder.h"

#include "graph/indirect_jumps.h"
#include "machine/queries.h"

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

// An interval of the instruction clock runs over by at most this, and twice the most that a block may be
// ahead.
constexpr unsigned longestClockedBlock = 256;

// The runtime ends the regions of deeper frames after a longjmp or an exception. A marker that was inlined
// claims a frame one byte deeper than the real one, so that a longjmp to the function it was inlined into
// ends its region. A landing pad claims that deeper frame too: it may belong to the inlined function, whose
// regions must then stay open. So does a call through a pointer that is only perhaps a setjmp.
RuntimeArgument frameArgument(bool asIfInlined)
{
    return {RuntimeArgument::FrameAddress, asIfInlined ? 1U : 0U};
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

// Takes the instructions in the order of their addresses, and adds each to the last block or a new one.
class GraphBuilder
{
public:
    GraphBuilder(MachineFunction &function, const GraphInputs &inputs) : function(function), inputs(inputs) {}
    Graph run();

private:
    // How the next instruction is reached from the last block.
    enum class Link {
        Inside, // it may join that block
        Fall,   // by falling through a conditional branch
        Resume, // from outside, as when a call returns
        None    // not at all
    };

    void addMachineBlock(MachineBasicBlock &block);
    void addInstruction(MachineInstr &instruction);
    void addStep(MachineInstr &instruction);
    void continueInOpenBlock();
    bool mayNotReturn(const MachineInstr &call) const;
    void startRuntimeCall(Hook hook, const RuntimeCall &call);
    void addControlFlow(MachineInstr &instruction);
    void addIndirectJump();
    void finishMachineBlock();
    void startBlock(Hook hook);
    void createBlock(Hook hook);
    void addEdge(note_edge_kind kind, const MachineBasicBlock *target, double edgeFrequency);
    void addExitEdge(Link next);
    void finishGraph();
    double frequencyOf(const MachineBasicBlock *successor) const;
    Block &last() { return graph.blocks.back(); }

    MachineFunction &function;
    const GraphInputs &inputs;
    Graph graph;

    // The state at the next instruction.
    MachineBasicBlock *machineBlock = nullptr;
    Link link = Link::None;
    Hook pendingHook = Hook::None; // for the next block that has no other
    bool isSurelySetjmp = false;   // the call before a pending Hook::Setjmp names its callee
    bool endsUncertain = false;    // the last block's size is not certain: see trace/clock.h
    RegisterSet live = 0;
    UnwindState unwind;
    double frequency = 0;

    // An edge to a machine block, whose first block may not exist yet.
    struct UnresolvedEdge {
        size_t block;
        size_t edge;
        const MachineBasicBlock *target;
    };
    std::vector<UnresolvedEdge> unresolved;
    DenseMap<const MachineBasicBlock *, unsigned> firstBlocks;
    DenseSet<const MachineBasicBlock *> gotoTargets; // of any indirect jump that has no jump table
    DenseSet<const MachineBasicBlock *> translatedTargets;
};

Graph GraphBuilder::run()
{
    graph.unwindStates = findUnwindStates(function);
    graph.firstCounter = function.getContext().createTempSymbol();
    graph.hasClock = inputs.hasClock;
    graph.prologue = inputs.prologue;
    for (MachineBasicBlock &block : function)
        addMachineBlock(block);
    finishGraph();
    return std::move(graph);
}

void GraphBuilder::addMachineBlock(MachineBasicBlock &block)
{
    machineBlock = &block;
    unwind = graph.unwindStates[block.getNumber()];
    frequency = inputs.frequencies.getBlockFreqRelativeToEntryBlock(&block);
    std::vector<RegisterSet> liveBefore = inputs.liveness.through(block);
    size_t index = 0;

    SmallVector<MachineInstr *, 0> preamble;
    auto next = block.begin();
    for (; next != block.end() && next->isMetaInstruction(); ++next, ++index) {
        preamble.push_back(&*next);
        unwind.apply(*next);
    }
    live = liveBefore[index];
    firstBlocks[&block] = graph.blocks.size();
    createBlock(block.isEntryBlock() ? Hook::Entry : block.isEHPad() ? Hook::Catch : Hook::None);
    last().startsMachineBlock = true;
    last().preamble = std::move(preamble);
    if (last().hook != Hook::None)
        last().edges.push_back({block.isEHPad() ? NOTE_EDGE_RESUME : NOTE_EDGE_CALLED});

    for (; next != block.end(); ++next) {
        live = liveBefore[index++];
        addInstruction(*next);
        unwind.apply(*next);
        last().liveAfter = liveBefore[index];
    }
    live = liveBefore[index];
    finishMachineBlock();
}

void GraphBuilder::addInstruction(MachineInstr &instruction)
{
    if (instruction.isMetaInstruction()) {
        last().steps.push_back({&instruction, live});
        return;
    }
    // A target mark stays ahead of any hook at this instruction.
    bool isTargetMark = inputs.instructions.isTargetMark(instruction);
    if (isTargetMark)
        addStep(instruction);
    if (&instruction == graph.prologue.lateGate) {
        for (Block &block : graph.blocks)
            block.isBeforeGate = true;
        startBlock(Hook::LateGate);
    }
    if (inputs.checks.contains(&instruction)) {
        startBlock(Hook::Check);
        last().edges.push_back({NOTE_EDGE_CROSS});
    }
    if (auto events = inputs.events.find(&instruction); events != inputs.events.end()) {
        for (runtime_event event : events->second)
            startRuntimeCall(Hook::Event,
                             {SYMBOL_NAME(SYMBOL_EVENT), {RuntimeArgument::Constant, event}, {}});
    }
    if (Optional<Marker> marker = Marker::of(instruction)) {
        startRuntimeCall(Hook::Marker, markerCall(*marker, instruction));
        last().marker = std::move(marker);
        last().preamble.push_back(&instruction);
        return;
    }
    if (isTargetMark)
        return;
    addStep(instruction);
    addControlFlow(instruction);
}

void GraphBuilder::addStep(MachineInstr &instruction)
{
    Optional<unsigned> size = graph.hasClock ? inputs.instructions.sizeOf(instruction) : 1;
    continueInOpenBlock();
    if (graph.hasClock && last().size > 0 && (!size || last().size == longestClockedBlock))
        startBlock(Hook::None);
    last().holdsOnlyTargetMark =
        last().hook != Hook::None && last().steps.empty() && inputs.instructions.isTargetMark(instruction);
    last().steps.push_back({&instruction, live});
    last().size += size.value_or(0);
    endsUncertain = !size;
}

void GraphBuilder::continueInOpenBlock()
{
    if (link != Link::Inside || last().holdsOnlyTargetMark || endsUncertain)
        startBlock(Hook::None);
}

// With the instruction clock, an interval may end in any callee but the code generator's helpers. The
// caller's counters must add up at that moment, so every such call counts as a way out.
bool GraphBuilder::mayNotReturn(const MachineInstr &call) const
{
    return !inputs.calls.alwaysReturns(call) || (graph.hasClock && calleeOperand(call)->isGlobal());
}

// Starts a block whose hook calls the runtime. That may change the thread's set of counters, so the last
// block leads out of the function and the new one is entered from outside.
void GraphBuilder::startRuntimeCall(Hook hook, const RuntimeCall &call)
{
    continueInOpenBlock();
    addExitEdge(Link::Resume);
    startBlock(hook);
    last().call = call;
}

// Adds the edges by which the instruction may leave the last block.
void GraphBuilder::addControlFlow(MachineInstr &instruction)
{
    if (instruction.isReturn()) {
        addExitEdge(instruction.isBarrier() ? Link::None : Link::Fall);
    } else if (instruction.isIndirectBranch()) {
        addIndirectJump();
    } else if (instruction.isBranch()) {
        const MachineBasicBlock *target = branchTarget(instruction).getMBB();
        double taken = instruction.isBarrier() ? frequency : std::min(frequencyOf(target), frequency);
        addEdge(NOTE_EDGE_TAKEN, target, taken);
        frequency -= taken;
        link = instruction.isBarrier() ? Link::None : Link::Fall;
    } else if (instruction.isCall() && mayNotReturn(instruction)) {
        addExitEdge(Link::Resume);
        if (mayReturnTwice(instruction))
            pendingHook = Hook::Setjmp;
        isSurelySetjmp = calleeOperand(instruction) != nullptr;
    } else if (instruction.getDesc().isTrap() ||
               (instruction.isInlineAsm() && arch::mayLeaveThrough(assemblyText(instruction)))) {
        addExitEdge(Link::Resume);
    }
}

// A jump table's edges can have counters, since the twin has table entries of its own. Any other indirect
// jump counts as a way out, and each of its targets gets a way in.
void GraphBuilder::addIndirectJump()
{
    classifyIndirectJump(last(), inputs.instructions);
    if (last().indirectJump == IndirectJump::JumpTable) {
        for (const MachineBasicBlock *target : machineBlock->successors())
            addEdge(NOTE_EDGE_TAKEN, target, frequencyOf(target));
        link = Link::None;
    } else {
        gotoTargets.insert(machineBlock->succ_begin(), machineBlock->succ_end());
        if (last().indirectJump == IndirectJump::Translated)
            translatedTargets.insert(machineBlock->succ_begin(), machineBlock->succ_end());
        addExitEdge(Link::None);
    }
}

void GraphBuilder::finishMachineBlock()
{
    const MachineBasicBlock *next = machineBlock->getNextNode();
    bool fallsThrough = link != Link::None && next && machineBlock->isSuccessor(next) && !next->isEHPad();
    // A way in after a call needs a block to lead to, though that is empty.
    if ((link == Link::Resume || endsUncertain) && fallsThrough)
        startBlock(Hook::None);
    if (fallsThrough)
        addEdge(NOTE_EDGE_FALL, next, frequency);
    else if (link == Link::Inside)
        addExitEdge(Link::None);
    pendingHook = Hook::None;
    endsUncertain = false;
}

// Starts a block within a machine block, and joins it to the last one.
void GraphBuilder::startBlock(Hook hook)
{
    // A check's crossings are a way in, and a block has at most one.
    if (hook == Hook::Check && (link == Link::Resume || endsUncertain))
        startBlock(Hook::None);
    // A check at the start of a machine block needs no new block.
    if (hook == Hook::Check && link == Link::Inside && last().hook == Hook::None && last().steps.empty() &&
        last().startsMachineBlock) {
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

void GraphBuilder::createBlock(Hook hook)
{
    Block &block = graph.blocks.emplace_back();
    block.machineBlock = machineBlock;
    block.hook = hook;
    block.followsUncertain = std::exchange(endsUncertain, false);
    if (hook == Hook::Catch || hook == Hook::Setjmp)
        block.call = {SYMBOL_NAME(SYMBOL_UNWIND), {}, frameArgument(hook == Hook::Catch || !isSurelySetjmp)};
    block.live = block.liveAfter = live;
    block.unwind = unwind;
    block.frequency = frequency;
    link = Link::Inside;
}

void GraphBuilder::addEdge(note_edge_kind kind, const MachineBasicBlock *target, double edgeFrequency)
{
    unresolved.push_back({graph.blocks.size() - 1, last().edges.size(), target});
    last().edges.push_back({kind, 0, edgeFrequency});
}

void GraphBuilder::addExitEdge(Link next)
{
    last().edges.push_back({NOTE_EDGE_EXIT});
    link = next;
}

// Does what needs all blocks to be known, and makes their labels.
void GraphBuilder::finishGraph()
{
    for (const UnresolvedEdge &edge : unresolved)
        graph.blocks[edge.block].edges[edge.edge].target = firstBlocks.lookup(edge.target);

    // A translated jump needs what a gate does: the flags and one more register.
    graph.jumpsSaveRegisters = any_of(graph.blocks, [&](const Block &block) {
        return block.indirectJump == IndirectJump::Translated &&
               inputs.instructions.gateCost(block.liveAfter) != 1;
    });
    MCContext &context = function.getContext();
    for (Block &block : graph.blocks) {
        if (block.startsMachineBlock && gotoTargets.contains(block.machineBlock)) {
            block.isTranslatedTarget = translatedTargets.contains(block.machineBlock);
            if (block.isTranslatedTarget && graph.jumpsSaveRegisters)
                block.restoreStub = context.createTempSymbol();
            block.edges.push_back({NOTE_EDGE_RESUME});
        }
        for (MCSymbol **symbol : {&block.start, &block.end, &block.twinStart, &block.afterHook})
            *symbol = context.createTempSymbol();
        if (block.hook != Hook::None) {
            for (MCSymbol **symbol : {&block.dormantResume, &block.twinResume, &block.slowPath})
                *symbol = context.createTempSymbol();
        }
    }
}

// The frequency of the edge from the present machine block.
double GraphBuilder::frequencyOf(const MachineBasicBlock *successor) const
{
    if (!machineBlock->isSuccessor(successor))
        return 0;
    BranchProbability share = inputs.frequencies.getMBPI()->getEdgeProbability(machineBlock, successor);
    return inputs.frequencies.getBlockFreqRelativeToEntryBlock(machineBlock) * share.getNumerator() /
           BranchProbability::getDenominator();
}

} // namespace

Graph buildGraph(MachineFunction &function, const GraphInputs &inputs)
{
    return GraphBuilder(function, inputs).run();
}

} // namespace dbmbpf
