// The twin has the dormant body's frame and registers at every block, which is what lets control cross.
//
// Its machine blocks are kept out of the control flow graph. LLVM's repair of unwind information then leaves
// them alone, and they get theirs from here: LLVM works by whole blocks, and crossings are in mid-block.
#include "twin.h"

#include "dispatch.h"
#include "labels.h"

#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineJumpTableInfo.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

class TwinWriter
{
public:
    TwinWriter(MachineFunction &function, const Graph &graph, const Target &target, const CallFacts &calls,
               std::vector<LabelTable> &labelTables)
        : function(function), context(function.getContext()), graph(graph), emitter(*target.emitter),
          instructions(*target.instructions), calls(calls), labelTables(labelTables)
    {
    }
    Twins run();

private:
    void writeHeader();
    void writeBlock(const Block &block);
    void writeEarlyRound(const Block &block, unsigned round, MCSymbol *afterLoop);
    void writeHook(const Block &block);
    void writeLoopCheck(const Block &block);
    void writeStep(const Block &block, unsigned step, bool counts);
    void countLength(const MachineInstr &instruction, const Site &site);
    MachineInstr *copy(MachineInstr &original);
    void useOwnTableEntries(const Block &block, MachineInstr &load);
    void useOwnLabels(const GlobalVariable &original, MachineInstr &load);
    MachineBasicBlock *destinationOf(const Block &source, const Edge &edge);
    void copyInvokeRanges();

    void startMachineBlock(MachineBasicBlock *block);
    void setLive(Registers live, Registers bases);
    void setFrame(const Frame &frame);
    void addStub(const Block &like, MachineBasicBlock *own, std::function<void()> write);
    MCSymbol *directEntry(const Function &callee);

    MachineFunction &function;
    MCContext &context;
    const Graph &graph;
    Emitter &emitter;
    const InstructionSet &instructions;
    const CallFacts &calls;
    std::vector<LabelTable> &labelTables;

    Twins twins;
    Cursor at;
    DenseMap<MCSymbol *, MCSymbol *> invokeLabels;
    std::vector<MachineJumpTableEntry> originalTables;
    std::vector<std::function<void()>> stubs; // rarely run code, which goes last
};

Twins TwinWriter::run()
{
    for (MachineBasicBlock &original : function) {
        MachineBasicBlock *twin = twins[&original] = function.CreateMachineBasicBlock();
        twin->setAlignment(original.getAlignment(), original.getMaxBytesForAlignment());
    }
    if (const MachineJumpTableInfo *tables = function.getJumpTableInfo())
        originalTables = tables->getJumpTables();

    writeHeader();
    for (const Block &block : graph.blocks)
        writeBlock(block);
    for (const auto &stub : stubs)
        stub();
    copyInvokeRanges();
    for (LabelTable &table : labelTables) {
        for (const MachineBasicBlock *target : labelTargets(*table.original, function))
            table.entries.push_back(target ? twins.lookup(target)->getSymbol() : nullptr);
    }

    function.setBBSectionsType(BasicBlockSection::Preset);
    function.assignBeginEndSections();
    return std::move(twins);
}

void TwinWriter::writeHeader()
{
    startMachineBlock(function.CreateMachineBasicBlock());
    at.block->setAlignment(function.getAlignment());
    // Asked for now, the block's label is a private one. Later it would be a symbol of LLVM's choosing.
    at.block->getSymbol();

    // LLVM starts a section as if the prologue had run.
    at.frame = Frame::atEntry(function);
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    auto forget = [&](MCRegister reg) {
        at.directive(MCCFIInstruction::createRestore(nullptr, registers.getDwarfRegNum(reg, true)));
    };
    for (const CalleeSavedInfo &saved : function.getFrameInfo().getCalleeSavedInfo())
        forget(saved.getReg());
    if (function.getSubtarget().getFrameLowering()->hasFP(function))
        forget(registers.getFrameRegister(function));

    const Block &entry = graph.blocks.front();
    if (!calls.needsGate(function.getFunction()))
        return;
    MCSymbol *stillUnsure = context.createTempSymbol();
    at.live = entry.live;
    at.label(entry.unsure);
    emitter.twinGate(at, stillUnsure, true);
    addStub(entry, nullptr, [this, &entry, stillUnsure] {
        at.label(stillUnsure);
        emitter.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
        emitter.jump(at, When::Counting, entry.twinResume);
        emitter.jump(at, When::Always, entry.dormantResume);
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
    setLive(block.live, block.basesAtStart);
    at.location = block.location();
    writeHook(block);

    if (block.counted && block.steps.empty())
        emitter.add(at, graph.counter(block.slot), 1);
    MCSymbol *afterLoop = block.rounds > 1 ? context.createTempSymbol() : nullptr;
    for (unsigned round = 1; round < block.rounds; round++)
        writeEarlyRound(block, round, afterLoop);
    for (unsigned step = 0; step < block.steps.size(); step++)
        writeStep(block, step, block.counted && block.rounds == 1);
    if (afterLoop)
        at.label(afterLoop);

    for (const Edge &edge : block.edges) {
        if (edge.kind == NOTE_EDGE_FALL && edge.counted) {
            setLive(graph.blocks[edge.target].live, block.basesAtEnd);
            emitter.add(at, graph.counter(edge.slot), 1);
        }
    }
}

void TwinWriter::writeEarlyRound(const Block &block, unsigned round, MCSymbol *afterLoop)
{
    for (unsigned step = 0; step + 1 < block.steps.size(); step++)
        writeStep(block, step, round == 1);
    MCSymbol *exit = context.createTempSymbol();
    emitter.loadCounterBases(at, block.steps.back().loadedBases, graph.slots);
    emitter.skipUnlessTaken(at, *block.steps.back().instruction, exit);
    addStub(block, nullptr, [this, &block, round, exit, afterLoop] {
        at.label(exit);
        setLive(graph.blocks[block.edges.back().target].live, block.basesAtEnd);
        emitter.add(at, graph.counter(block.slot), -static_cast<int>(block.rounds - round));
        emitter.jump(at, When::Always, afterLoop);
    });
}

void TwinWriter::writeHook(const Block &block)
{
    switch (block.hook) {
    case Hook::None:
        return;
    case Hook::Entry:
        at.label(directEntry(function.getFunction()));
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

void TwinWriter::writeLoopCheck(const Block &block)
{
    MCSymbol *unsure = context.createTempSymbol();
    emitter.twinGate(at, unsure, false);
    addStub(block, nullptr, [this, &block, unsure] {
        Counter crossings = graph.counter(
            find_if(block.edges, [](const Edge &edge) { return edge.kind == NOTE_EDGE_CROSS; })->slot);
        auto cross = [&](MCSymbol *from, When stay, MCSymbol *home, int change, MCSymbol *other) {
            at.label(from);
            emitter.callRuntime(at, SYMBOL_NAME(SYMBOL_ROUTE));
            emitter.jump(at, stay, home);
            setLive(block.live, block.basesAtStart);
            emitter.loadCounterBases(at, block.basesAtStart, graph.slots);
            emitter.add(at, crossings, change);
            emitter.jump(at, When::Always, other);
        };
        cross(block.unsure, When::Dormant, block.dormantResume, 1, block.twinResume);
        cross(unsure, When::Counting, block.twinResume, -1, block.dormantResume);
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
    emitter.loadCounterBases(at, block.steps[step].loadedBases, graph.slots);
    if (counts && step == block.counterStep)
        emitter.add(at, graph.counter(block.slot), static_cast<int>(block.rounds));

    auto sites =
        make_range(partition_point(block.sites, [&](const Site &site) { return site.step < step; }),
                   partition_point(block.sites, [&](const Site &site) { return site.step <= step; }));
    for (const Site &site : sites)
        countLength(original, site);

    if (original.isIndirectBranch() && block.dispatch == Dispatch::Translated) {
        setLive(block.liveAfter, 0);
        emitter.translatedJump(at, original);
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
    } else if (original.isInlineAsm() && !sites.empty() && sites.begin()->kind == NOTE_SITE_REP) {
        // A comparison stops early, with part of its count left.
        setLive(~0U, 0);
        emitter.count(at, graph.counter(sites.begin()->slot), Change::SubtractRepeats);
    }
    at.flags = MachineInstr::NoFlags;
}

void TwinWriter::countLength(const MachineInstr &instruction, const Site &site)
{
    if (site.kind == NOTE_SITE_REP) {
        emitter.count(at, graph.counter(site.slot), Change::AddRepeats);
    } else if (note_site_has_slot(site.kind)) {
        MCSymbol *skip = context.createTempSymbol();
        if (site.onlyIfCalling)
            emitter.skipUnlessCalling(at, instruction, *site.onlyIfCalling, skip);
        else if (instruction.isReturn() && !instruction.isBarrier())
            emitter.skipUnlessTaken(at, instruction, skip);
        emitter.count(at, graph.counter(site.slot), Change::AddLength);
        at.label(skip);
    }
}

// Variable locations are left out: they would double the largest part of the debug information.
MachineInstr *TwinWriter::copy(MachineInstr &original)
{
    if (original.isDebugInstr())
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
    at.frame.pass(original);
    return twin;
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
    addStub(target, detour, [this, &source, &edge, &target, twin] {
        setLive(target.live, source.basesAtEnd);
        emitter.add(at, graph.counter(edge.slot), 1);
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

void TwinWriter::startMachineBlock(MachineBasicBlock *block)
{
    function.push_back(block);
    block->setSectionID(MBBSectionID(1));
    // A block without predecessors gets no label.
    block->addSuccessorWithoutProb(block);
    block->setLabelMustBeEmitted();
    at.block = block;
    at.before = block->end();
}

void TwinWriter::setLive(Registers live, Registers bases)
{
    at.bases = bases;
    at.live = live | bases;
}

void TwinWriter::setFrame(const Frame &frame)
{
    for (const MCCFIInstruction &directive : at.frame.changeTo(frame))
        at.directive(directive);
    at.frame = frame;
}

// A stub runs in the state that `like` starts in. It needs its `own` machine block if a branch is to name it.
void TwinWriter::addStub(const Block &like, MachineBasicBlock *own, std::function<void()> write)
{
    stubs.emplace_back([this, &like, own, write = std::move(write)] {
        if (own)
            startMachineBlock(own);
        setFrame(like.frame);
        setLive(like.live, 0);
        at.location = DebugLoc();
        write();
    });
}

MCSymbol *TwinWriter::directEntry(const Function &callee)
{
    return context.getOrCreateSymbol(".Ldbmbpf.twin." + function.getTarget().getSymbol(&callee)->getName());
}

} // namespace

Twins writeTwin(MachineFunction &function, const Graph &graph, const Target &target, const CallFacts &calls,
                std::vector<LabelTable> &labelTables)
{
    return TwinWriter(function, graph, target, calls, labelTables).run();
}

} // namespace dbmbpf
