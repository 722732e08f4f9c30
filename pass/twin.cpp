// The twin has the dormant body's frame and registers at every block, which is what lets control cross.
#include "twin.h"

#include "counting.h"
#include "dispatch.h"
#include "labels.h"
#include "tracing.h"

#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineJumpTableInfo.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/MC/MCContext.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// What a twin and a third body are both written from.
struct Shared {
    MachineFunction &function;
    const Target &target;
    const CallFacts &calls;
    Printer &printer;
    std::vector<MachineJumpTableEntry> originalTables;
};

class TwinWriter : TwinBody
{
public:
    // See Tracing for `other`.
    TwinWriter(const Shared &shared, const Graph &graph, const Graph *other)
        : TwinBody(shared.function, shared.printer), context(function.getContext()), graph(graph),
          emitter(*shared.target.emitter), instructions(*shared.target.instructions), calls(shared.calls),
          originalTables(shared.originalTables),
          counting(graph, graph.writesRecords ? nullptr : other, emitter, *this),
          tracing(graph, other, emitter, *this)
    {
    }
    // `frame` is the unwind information at the end of the code so far, and is kept so.
    Twins run(Frame &frame, std::vector<LabelTable> &allLabelTables);

private:
    void writeHeader();
    void addGate(const Block &block, bool isInLine);
    void writeBlock(const Block &block);
    void writeLandingMark(const Block &block);
    void writeEarlyRound(const Block &block, unsigned round, MCSymbol *afterLoop);
    void addLanding(const Block &block);
    void writeHook(const Block &block);
    void writeLoopCheck(const Block &block);
    void writeStep(const Block &block, unsigned step, bool counts);
    MachineInstr *copy(MachineInstr &original);
    void noteRestoredRegister(const MachineInstr &instruction);
    void useOwnTableEntries(const Block &block, MachineInstr &load);
    void useOwnLabels(const GlobalVariable &original, MachineInstr &load);
    MachineBasicBlock *destinationOf(const Block &source, const Edge &edge);
    void copyInvokeRanges();

    MCSymbol *directEntry(const Function &callee);

    MCContext &context;
    const Graph &graph;
    Emitter &emitter;
    const InstructionSet &instructions;
    const CallFacts &calls;
    const std::vector<MachineJumpTableEntry> &originalTables;

    Twins twins;
    Counting counting;
    Tracing tracing;
    DenseMap<MCSymbol *, MCSymbol *> invokeLabels;
    std::vector<LabelTable> labelTables;
};

Twins TwinWriter::run(Frame &frame, std::vector<LabelTable> &allLabelTables)
{
    for (const Block &block : graph.blocks) {
        if (!block.opensParent)
            continue;
        MachineBasicBlock *twin = twins[block.parent] = function.CreateMachineBasicBlock();
        twin->setAlignment(block.parent->getAlignment(), block.parent->getMaxBytesForAlignment());
    }
    at.frame = frame;
    if (!graph.writesRecords)
        writeHeader();
    for (const Block &block : graph.blocks) {
        writeBlock(block);
        if (block.landing && !graph.writesRecords)
            addLanding(block);
    }
    writeStubs();
    copyInvokeRanges();
    for (LabelTable &table : labelTables) {
        for (const MachineBasicBlock *target : labelTargets(*table.original, function))
            table.entries.push_back(target ? twins.lookup(target)->getSymbol() : nullptr);
    }
    append_range(allLabelTables, labelTables);
    frame = at.frame;
    return std::move(twins);
}

void TwinWriter::writeHeader()
{
    startMachineBlock(function.CreateMachineBasicBlock());
    at.block->setAlignment(function.getAlignment());
    // Asked for now, the block's label is a private one. Later it would be a symbol of LLVM's choosing.
    at.block->getSymbol();

    // LLVM starts a section as if the prologue had run.
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    auto forget = [&](MCRegister reg) {
        at.directive(MCCFIInstruction::createRestore(nullptr, registers.getDwarfRegNum(reg, true)));
    };
    for (const CalleeSavedInfo &saved : function.getFrameInfo().getCalleeSavedInfo())
        forget(saved.getReg());
    if (function.getSubtarget().getFrameLowering()->hasFP(function))
        forget(registers.getFrameRegister(function));
}

bool isCalledOnlyThroughPointers(const Function &function)
{
    return function.hasAddressTaken() && none_of(function.uses(), [](const Use &use) {
               const auto *call = dyn_cast<CallBase>(use.getUser());
               return call && call->isCallee(&use);
           });
}

// Where the dormant body's gate leads. A debugger that steps into the twin by a direct call waits for the
// thread at the twin's first byte, so this cannot be there. One of the two ways in takes a jump more.
void TwinWriter::addGate(const Block &block, bool isInLine)
{
    MCSymbol *stillUnsure = isInLine ? context.createTempSymbol() : nullptr;
    if (isInLine) {
        // Without a line, so that a breakpoint on the function goes where both ways in have met.
        DebugLoc own = std::exchange(at.location, DebugLoc());
        emitter.jump(at, When::Always, block.twinResume);
        at.label(block.unsure);
        emitter.fallIntoTwin(at, stillUnsure);
        at.location = own;
    }
    addStubLike(block, nullptr, [this, &block, stillUnsure] {
        at.label(stillUnsure ? stillUnsure : block.unsure);
        if (!stillUnsure)
            emitter.enterTwin(at, block.twinResume);
        emitter.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
        emitter.jump(at, When::Counting, block.twinResume);
        emitter.jump(at, When::Always, block.dormantResume);
    });
}

void TwinWriter::writeBlock(const Block &block)
{
    if (block.opensParent) {
        startMachineBlock(twins.lookup(block.parent));
        setFrame(graph.frames[block.parent->getNumber()]);
        for (MachineInstr *instruction : block.preamble)
            copy(*instruction);
    }
    at.label(block.twinStart);
    writeLandingMark(block);
    setLive(block.live, block.basesAtStart);
    at.location = block.location();
    writeHook(block);
    tracing.startBlock(block);

    if (block.steps.empty()) {
        tracing.beforeStep(block, 0);
        counting.countBlock(block);
    }
    MCSymbol *afterLoop = block.rounds > 1 ? context.createTempSymbol() : nullptr;
    for (unsigned round = 1; round < block.rounds; round++)
        writeEarlyRound(block, round, afterLoop);
    for (unsigned step = 0; step < block.steps.size(); step++)
        writeStep(block, step, block.rounds == 1);
    if (afterLoop)
        at.label(afterLoop);
    if (!block.steps.empty()) {
        setLive(block.liveAfter, block.basesAtEnd);
        tracing.beforeStep(block, block.steps.size());
    }

    for (const Edge &edge : block.edges) {
        if (edge.kind == NOTE_EDGE_FALL && edge.counted) {
            setLive(graph.blocks[edge.target].live, block.basesAtEnd);
            counting.countEdge(edge);
        }
    }
}

// It goes ahead of the hook and the counters. Calls through pointers and exceptions land in the dormant body.
void TwinWriter::writeLandingMark(const Block &block)
{
    if (!block.steps.empty() && instructions.isLandingMark(*block.steps.front().instruction) &&
        block.hook != Hook::Entry && block.hook != Hook::Catch)
        copy(*block.steps.front().instruction);
}

void TwinWriter::writeEarlyRound(const Block &block, unsigned round, MCSymbol *afterLoop)
{
    for (unsigned step = 0; step + 1 < block.steps.size(); step++)
        writeStep(block, step, round == 1);
    MCSymbol *exit = context.createTempSymbol();
    emitter.loadCounterBases(at, block.steps.back().loadedBases, graph.slots);
    emitter.skipUnlessTaken(at, *block.steps.back().instruction, exit);
    addStubLike(block, nullptr, [this, &block, round, exit, afterLoop] {
        at.label(exit);
        setLive(graph.blocks[block.edges.back().target].live, block.basesAtEnd);
        counting.takeBackRounds(block, block.rounds - round);
        emitter.jump(at, When::Always, afterLoop);
    });
}

void TwinWriter::addLanding(const Block &block)
{
    addStubLike(block, nullptr, [this, &block] {
        bool isMarked = !block.steps.empty() && instructions.isLandingMark(*block.steps.front().instruction);
        emitter.landing(at, block.landing, isMarked, block.twinStart);
    });
}

void TwinWriter::writeHook(const Block &block)
{
    bool hasGate = calls.needsGate(function.getFunction());
    switch (block.hook) {
    case Hook::None:
        return;
    case Hook::Entry:
        if (graph.writesRecords)
            break;
        at.label(directEntry(function.getFunction()));
        if (hasGate && !graph.prologue.lateGate) {
            DebugLoc own = std::exchange(at.location, graph.prologue.entryLine);
            addGate(block, isCalledOnlyThroughPointers(function.getFunction()));
            at.location = own;
        }
        if (graph.prologue.isEmpty && block.isLandingMark)
            printer.printLineAt(at, graph.prologue.entryLine, true);
        break;
    case Hook::LateGate:
        if (!hasGate)
            break;
        // The place for breakpoints. A thread that comes by the gate has met them already.
        at.location = graph.prologue.lateGate->getDebugLoc();
        emitter.nop(at);
        addGate(block, false);
        break;
    case Hook::LoopCheck:
        writeLoopCheck(block);
        break;
    case Hook::Marker:
    case Hook::Event:
    case Hook::Setjmp:
        emitter.callRuntime(at, block.call.entry, block.call.first, block.call.second);
        emitter.jump(at, When::Dormant, block.dormantResume);
        break;
    case Hook::Catch:
        break;
    }
    at.label(block.twinResume);
}

// The runtime may change the set of counters, so the thread leaves one before the call and enters one after
// it.
void TwinWriter::writeLoopCheck(const Block &block)
{
    MCSymbol *unsure = context.createTempSymbol();
    emitter.twinGate(at, unsure);
    addStubLike(block, nullptr, [this, &block, unsure] {
        auto cross = [&](int change) {
            setLive(block.live, block.basesAtStart);
            emitter.loadCounterBases(at, block.basesAtStart, graph.slots);
            counting.countCrossing(block, change);
        };
        at.label(unsure);
        cross(-1);
        setLive(block.live, 0);
        if (!graph.writesRecords)
            at.label(block.unsure);
        emitter.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
        emitter.jump(at, When::Dormant, block.dormantResume);
        cross(1);
        tracing.afterCrossingIn(block);
        emitter.jump(at, When::Always, block.twinResume);
    });
}

void TwinWriter::writeStep(const Block &block, unsigned step, bool counts)
{
    MachineInstr &original = *block.steps[step].instruction;
    setLive(block.steps[step].live, block.steps[step].bases);
    if (!original.isMetaInstruction()) {
        at.location = original.getDebugLoc();
        at.flags =
            original.getFlag(MachineInstr::FrameSetup) ? MachineInstr::FrameSetup : MachineInstr::NoFlags;
    }
    // A crossing at the block's start brings its bases along.
    at.live |= step == 0 ? block.basesAtStart : 0;
    at.live |= tracing.beforeStep(block, step);
    emitter.loadCounterBases(at, block.steps[step].loadedBases, graph.slots);
    if (counts && step == block.counterStep)
        counting.countBlock(block);

    auto sites =
        make_range(partition_point(block.sites, [&](const Site &site) { return site.step < step; }),
                   partition_point(block.sites, [&](const Site &site) { return site.step <= step; }));
    for (const Site &site : sites)
        counting.countLength(block, site);
    auto siteOf = [&](note_site_kind kind) {
        const Site *site = find_if(sites, [&](const Site &other) { return other.kind == kind; });
        return site == sites.end() ? nullptr : site;
    };

    if (step == 0 && instructions.isLandingMark(original))
        return;
    const Site *indirect = siteOf(NOTE_SITE_PATCH);
    if (original.isIndirectBranch() && block.dispatch == Dispatch::Translated) {
        setLive(block.liveAfter, 0);
        emitter.translatedJump(at, *this, original, graph.jumpsSaveRegisters,
                               indirect ? SwitchLabels{indirect->patch, indirect->caller} : SwitchLabels());
        return;
    }
    MachineInstr *twin = copy(original);
    if (block.dispatch == Dispatch::Table && step == block.tableLoadStep) {
        useOwnTableEntries(block, *twin);
    } else if (block.dispatch == Dispatch::Labels && step == block.tableLoadStep) {
        useOwnLabels(*block.labels, *twin);
    } else if (original.isCall()) {
        const Function *callee = namedFunction(twin->getOperand(0));
        if (callee && calls.hasDirectTwin(*callee))
            twin->getOperand(0).ChangeToMCSymbol(directEntry(*callee));
    } else if (original.isBranch() && !original.isIndirectBranch()) {
        auto isTaken = [](const Edge &edge) { return edge.kind == NOTE_EDGE_TAKEN; };
        branchTarget(*twin).setMBB(destinationOf(block, *find_if(block.edges, isTaken)));
    } else if (const Site *rep = original.isInlineAsm() ? siteOf(NOTE_SITE_REP) : nullptr) {
        // A comparison stops early, with part of its count left.
        setLive(~0U, 0);
        counting.takeBackRepeats(block, *rep);
    }
    if (indirect)
        emitter.switchedTransfer(at, *this, twin->removeFromParent(), {indirect->patch, indirect->caller});
    at.flags = MachineInstr::NoFlags;
}

const DIExpression *withoutOperations(const DIExpression &expression)
{
    SmallVector<uint64_t, 3> kept;
    if (auto part = expression.getFragmentInfo())
        kept = {dwarf::DW_OP_LLVM_fragment, part->OffsetInBits, part->SizeInBits};
    return DIExpression::get(expression.getContext(), kept);
}

MachineInstr *TwinWriter::copy(MachineInstr &original)
{
    if (original.isDebugRef() || original.isDebugPHI())
        return nullptr;
    if (original.isLabel()) {
        if (!original.isEHLabel())
            return nullptr;
        MCSymbol *label = invokeLabels[original.getOperand(0).getMCSymbol()] = context.createTempSymbol();
        MachineInstr *twin = function.CloneMachineInstr(&original);
        twin->getOperand(0).ChangeToMCSymbol(label);
        at.block->push_back(twin);
        return twin;
    }
    MachineInstr *twin = function.CloneMachineInstr(&original);
    twin->setPreInstrSymbol(function, nullptr);
    twin->setPostInstrSymbol(function, nullptr);
    at.block->push_back(twin);
    // Such a value comes from the description of the call, and twins have none.
    if (twin->isDebugEntryValue()) {
        twin->setDebugValueUndef();
        twin->getDebugExpressionOp().setMetadata(withoutOperations(*twin->getDebugExpression()));
    }
    at.frame.pass(original);
    noteRestoredRegister(original);
    return twin;
}

// LLVM leaves unwinders to read a popped register from below the stack pointer, where the twin's calls of the
// runtime write.
void TwinWriter::noteRestoredRegister(const MachineInstr &instruction)
{
    if (!instruction.getFlag(MachineInstr::FrameDestroy) || !instruction.mayLoad() ||
        instruction.getNumExplicitDefs() != 1)
        return;
    int number =
        function.getSubtarget().getRegisterInfo()->getDwarfRegNum(instruction.getOperand(0).getReg(), true);
    Frame frame = at.frame;
    erase_if(frame.saved, [&](auto slot) { return static_cast<int>(slot.first) == number; });
    setFrame(frame);
}

// The table's address may have been loaded in the other body, so the twin's entries go in the same table.
void TwinWriter::useOwnTableEntries(const Block &block, MachineInstr &load)
{
    DenseMap<const MachineBasicBlock *, MachineBasicBlock *> destinations;
    for (const Edge &edge : block.edges) {
        if (edge.kind == NOTE_EDGE_TAKEN)
            destinations[graph.blocks[edge.target].parent] = destinationOf(block, edge);
    }
    std::vector<MachineBasicBlock *> entries;
    for (const MachineBasicBlock *original : originalTables[block.table].MBBs)
        entries.push_back(destinations.lookup(original));

    MachineJumpTableInfo &tables = *function.getJumpTableInfo();
    MachineOperand &displacement = instructions.displacement(load);
    if (displacement.isJTI()) {
        displacement.setIndex(static_cast<int>(tables.createJumpTableIndex(entries)));
        return;
    }
    auto &table = const_cast<std::vector<MachineBasicBlock *> &>(tables.getJumpTables()[block.table].MBBs);
    displacement.setImm(displacement.getImm() +
                        static_cast<int64_t>(table.size() * tables.getEntrySize(function.getDataLayout())));
    append_range(table, entries);
}

void TwinWriter::useOwnLabels(const GlobalVariable &original, MachineInstr &load)
{
    auto table = find_if(labelTables, [&](const LabelTable &known) { return known.original == &original; });
    if (table == labelTables.end())
        table = labelTables.insert(table,
                                   {&original, {}, context.createTempSymbol(), context.createTempSymbol()});
    MachineOperand &displacement = instructions.displacement(load);
    int64_t offset = displacement.isImm() ? displacement.getImm() : displacement.getOffset();
    displacement.ChangeToMCSymbol(displacement.isImm() ? table->distance : table->start);
    displacement.setOffset(offset);
}

MachineBasicBlock *TwinWriter::destinationOf(const Block &source, const Edge &edge)
{
    const Block &target = graph.blocks[edge.target];
    MachineBasicBlock *twin = twins.lookup(target.parent);
    if (!edge.counted)
        return twin;
    MachineBasicBlock *detour = function.CreateMachineBasicBlock();
    addStubLike(target, detour, [this, &source, &edge, &target, twin] {
        setLive(target.live, source.basesAtEnd);
        counting.countEdge(edge);
        emitter.jump(at, When::Always, twin->getSymbol());
    });
    return detour;
}

// Exceptions from the twin land in the dormant body: a function's landing pads must share one section.
void TwinWriter::copyInvokeRanges()
{
    for (const LandingPadInfo &original : function.getLandingPads()) {
        auto &pad = const_cast<LandingPadInfo &>(original);
        for (size_t range = 0, count = pad.BeginLabels.size(); range < count; range++) {
            MCSymbol *begin = invokeLabels.lookup(pad.BeginLabels[range]);
            MCSymbol *end = invokeLabels.lookup(pad.EndLabels[range]);
            if (begin && end) {
                pad.BeginLabels.push_back(begin);
                pad.EndLabels.push_back(end);
            }
        }
    }
}

MCSymbol *TwinWriter::directEntry(const Function &callee)
{
    return context.getOrCreateSymbol(".Ldbmbpf.twin." + function.getTarget().getSymbol(&callee)->getName());
}

} // namespace

Twins writeTwin(MachineFunction &function, Graph &graph, const Target &target, const CallFacts &calls,
                Printer &printer, std::vector<LabelTable> &labelTables)
{
    Shared shared{function, target, calls, printer, {}};
    if (const MachineJumpTableInfo *tables = function.getJumpTableInfo())
        shared.originalTables = tables->getJumpTables();
    Optional<Graph> traced;
    if (!graph.blocks.front().records.empty()) {
        traced = copyForTracing(graph);
        graph.thirdBody = traced->blocks.front().twinStart;
    }
    Frame frame = Frame::atEntry(function);
    Twins twins = TwinWriter(shared, graph, traced ? &*traced : nullptr).run(frame, labelTables);
    if (traced)
        TwinWriter(shared, *traced, &graph).run(frame, labelTables);
    function.setBBSectionsType(BasicBlockSection::Preset);
    function.assignBeginEndSections();
    return twins;
}

} // namespace dbmbpf
