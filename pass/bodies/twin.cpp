#include "bodies/twin.h"

#include "bodies/twin_copier.h"
#include "bodies/twin_hooks.h"
#include "bodies/twin_tables.h"
#include "machine/queries.h"

#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

namespace
{

// What a twin and a third body are both written from.
struct TwinInputs {
    MachineFunction &function;
    const Arch &arch;
    const CallFacts &calls;
    Printer &printer;
    TwinTables &tables;
};

class TwinWriter : TwinInputs
{
public:
    // See Tracing for `other`.
    TwinWriter(const TwinInputs &inputs, const Graph &graph, const Graph *other)
        : TwinInputs(inputs), graph(graph), body(function, printer), at(body.at), copier(body),
          counters(graph, graph.writesRecords ? nullptr : other, arch, body),
          tracing(graph, other, *arch.trace, at, body),
          hooks(graph, calls.needsGate(function.getFunction()), *arch.control, body, counters, tracing)
    {
    }
    // `unwind` is the state at the end of the section's code so far, before and after the call.
    TwinBlocks run(UnwindState &unwind);

private:
    void writeHeader();
    void writeBlock(const Block &block);
    void writeUnrolledCopy(const Block &block, unsigned number, MCSymbol *afterLoop);
    void writeStep(const Block &block, unsigned step, bool counts);
    void writeInstruction(const Block &block, unsigned step, ArrayRef<Site> sites);
    void addRestoreStub(const Block &block);
    MachineBasicBlock *destinationOf(const Block &source, const Edge &edge);
    bool startsWithTargetMark(const Block &block) const
    {
        return !block.steps.empty() && arch.instructions->isTargetMark(*block.steps.front().instruction);
    }

    const Graph &graph;
    TwinBody body;
    InsertionPoint &at;
    TwinCopier copier;
    TwinCounters counters;
    Tracing tracing;
    TwinHooks hooks;
    TwinBlocks twins;
};

ArrayRef<Site> sitesAt(const Block &block, unsigned step)
{
    return {partition_point(block.sites, [&](const Site &site) { return site.step < step; }),
            partition_point(block.sites, [&](const Site &site) { return site.step <= step; })};
}

const Site *findSite(ArrayRef<Site> sites, note_site_kind kind)
{
    const Site *site = find_if(sites, [&](const Site &other) { return other.kind == kind; });
    return site == sites.end() ? nullptr : site;
}

TwinBlocks TwinWriter::run(UnwindState &unwind)
{
    // Branches may go forward, so all machine blocks are made first.
    for (const Block &block : graph.blocks) {
        if (!block.startsMachineBlock)
            continue;
        MachineBasicBlock *twin = twins[block.machineBlock] = function.CreateMachineBasicBlock();
        twin->setAlignment(block.machineBlock->getAlignment(), block.machineBlock->getMaxBytesForAlignment());
    }
    at.unwind = unwind;
    if (!graph.writesRecords)
        writeHeader();
    for (const Block &block : graph.blocks) {
        writeBlock(block);
        if (block.restoreStub && !graph.writesRecords)
            addRestoreStub(block);
    }
    body.writeStubs();
    copier.copyInvokeRanges();
    unwind = at.unwind;
    return std::move(twins);
}

// Starts the twin's section with a machine block that has no code.
void TwinWriter::writeHeader()
{
    body.startMachineBlock(function.CreateMachineBasicBlock());
    at.block->setAlignment(function.getAlignment());
    // If it is asked for now, the block's label is a private one. Once the block is known to start a section,
    // LLVM would make it a symbol in the file.
    at.block->getSymbol();

    // LLVM starts a section's unwind information as if the prologue had run, but the twin starts before it.
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    auto forget = [&](MCRegister reg) {
        at.directive(MCCFIInstruction::createRestore(nullptr, registers.getDwarfRegNum(reg, true)));
    };
    for (const CalleeSavedInfo &saved : function.getFrameInfo().getCalleeSavedInfo())
        forget(saved.getReg());
    if (hasFramePointer(function))
        forget(registers.getFrameRegister(function));
}

void TwinWriter::writeBlock(const Block &block)
{
    if (block.startsMachineBlock) {
        body.startMachineBlock(twins.lookup(block.machineBlock));
        body.setUnwindState(graph.unwindStates[block.machineBlock->getNumber()]);
        for (MachineInstr *instruction : block.preamble)
            copier.copy(*instruction);
    }
    at.label(block.twinStart);
    // A target mark goes ahead of the hook and the counters. The entry and landing pads need none, since
    // calls through pointers and exceptions arrive in the dormant body.
    if (startsWithTargetMark(block) && block.hook != Hook::Entry && block.hook != Hook::Catch)
        copier.copy(*block.steps.front().instruction);
    body.setLive(block.live, block.pointersAtStart);
    at.location = block.location();
    hooks.writeHook(block);
    tracing.startBlock(block);

    if (block.steps.empty()) {
        tracing.beforeStep(block, 0);
        counters.countBlock(block);
    }
    MCSymbol *afterLoop = block.unrollFactor > 1 ? function.getContext().createTempSymbol() : nullptr;
    for (unsigned number = 1; number < block.unrollFactor; number++)
        writeUnrolledCopy(block, number, afterLoop);
    for (unsigned step = 0; step < block.steps.size(); step++)
        writeStep(block, step, block.unrollFactor == 1);
    if (afterLoop)
        at.label(afterLoop);
    if (!block.steps.empty()) {
        body.setLive(block.liveAfter, block.pointersAtEnd);
        tracing.beforeStep(block, block.steps.size());
    }

    if (const Edge *fall = block.findEdge(NOTE_EDGE_FALL); fall && fall->counted) {
        body.setLive(graph.blocks[fall->target].live, block.pointersAtEnd);
        counters.countEdge(*fall);
    }
}

// Writes any copy but the last of an unrolled loop (plan/unrolling.h). Copies are numbered from 1. In place
// of the branch back, it falls into the next copy, or leaves the loop through a stub.
void TwinWriter::writeUnrolledCopy(const Block &block, unsigned number, MCSymbol *afterLoop)
{
    for (unsigned step = 0; step + 1 < block.steps.size(); step++)
        writeStep(block, step, number == 1);
    MCSymbol *exit = function.getContext().createTempSymbol();
    counters.loadPointers(block.steps.back().loadedPointers);
    arch.counters->skipUnlessTaken(at, *block.steps.back().instruction, exit);
    body.addStubAtStartOf(block, [this, &block, number, exit, afterLoop] {
        at.label(exit);
        body.setLive(graph.blocks[block.edges.back().target].live, block.pointersAtEnd);
        counters.takeBackIterations(block, block.unrollFactor - number);
        arch.control->jump(at, When::Always, afterLoop);
    });
}

// Writes one instruction with all of dbmbpf's code that goes before it. That includes the block's counter
// only if `counts`.
void TwinWriter::writeStep(const Block &block, unsigned step, bool counts)
{
    const MachineInstr &original = *block.steps[step].instruction;
    body.setLive(block.steps[step].live, block.steps[step].pointers);
    if (isReal(original)) {
        at.location = original.getDebugLoc();
        at.flags =
            original.getFlag(MachineInstr::FrameSetup) ? MachineInstr::FrameSetup : MachineInstr::NoFlags;
    }
    // A thread that crosses between the twin and a third body at the block's start takes its pointers along.
    at.live |= step == 0 ? block.pointersAtStart : 0;
    at.live |= tracing.beforeStep(block, step);
    counters.loadPointers(block.steps[step].loadedPointers);
    if (counts && step == block.counterStep)
        counters.countBlock(block);
    ArrayRef<Site> sites = sitesAt(block, step);
    for (const Site &site : sites)
        counters.countLength(block, site);

    // writeBlock() has dealt with a target mark.
    if (step > 0 || !startsWithTargetMark(block))
        writeInstruction(block, step, sites);
}

// Copies the instruction, and changes the copy so that it leads to twins.
void TwinWriter::writeInstruction(const Block &block, unsigned step, ArrayRef<Site> sites)
{
    MachineInstr &original = *block.steps[step].instruction;
    const Site *targetSite = findSite(sites, NOTE_SITE_PATCH);
    PatchLabels patchLabels = targetSite ? PatchLabels{targetSite->patch, targetSite->caller} : PatchLabels();
    if (original.isIndirectBranch() && block.indirectJump == IndirectJump::Translated) {
        body.setLive(block.liveAfter, 0);
        arch.jumps->translatedJump(at, body, original, graph.jumpsSaveRegisters, patchLabels);
        return;
    }
    MachineInstr *twin = copier.copy(original);
    if (block.indirectJump == IndirectJump::JumpTable && step == block.tableLoadStep) {
        tables.useOwnJumpTable(graph, block, *twin,
                               [&](const Edge &edge) { return destinationOf(block, edge); });
    } else if (block.indirectJump == IndirectJump::LabelTable && step == block.tableLoadStep) {
        tables.useOwnLabelTable(block, *twin);
    } else if (original.isCall()) {
        const Function *callee = namedFunction(twin->getOperand(0));
        if (callee && calls.hasDirectTwin(*callee))
            twin->getOperand(0).ChangeToMCSymbol(directEntryOf(*callee, function));
    } else if (original.isBranch() && !original.isIndirectBranch()) {
        branchTarget(*twin).setMBB(destinationOf(block, *block.findEdge(NOTE_EDGE_TAKEN)));
    } else if (const Site *repeats = original.isInlineAsm() ? findSite(sites, NOTE_SITE_REP) : nullptr) {
        // Inline assembly may repeat a comparison, which stops early with part of its count left. What is
        // live after it is not at hand, so all registers are kept.
        body.setLive(~0U, 0);
        counters.takeBackRepeats(block, *repeats);
    }
    if (targetSite)
        arch.trace->patchableTransfer(at, body, twin->removeFromParent(), patchLabels);
    at.flags = MachineInstr::NoFlags;
}

void TwinWriter::addRestoreStub(const Block &block)
{
    body.addStubAtStartOf(block, [this, &block] {
        arch.jumps->restoreStub(at, block.restoreStub, startsWithTargetMark(block), block.twinStart);
    });
}

// Where a taken branch goes in the twin: to its target's twin, or first to a stub that counts the edge.
MachineBasicBlock *TwinWriter::destinationOf(const Block &source, const Edge &edge)
{
    const Block &target = graph.blocks[edge.target];
    MachineBasicBlock *twin = twins.lookup(target.machineBlock);
    if (!edge.counted)
        return twin;
    MachineBasicBlock *stub = function.CreateMachineBasicBlock();
    auto write = [this, &source, &edge, &target, twin] {
        body.setLive(target.live, source.pointersAtEnd);
        counters.countEdge(edge);
        arch.control->jump(at, When::Always, twin->getSymbol());
    };
    body.addStubAtStartOf(target, write, stub);
    return stub;
}

} // namespace

TwinBlocks writeTwin(MachineFunction &function, Graph &graph, const Arch &arch, const CallFacts &calls,
                     Printer &printer, std::vector<LabelTable> &labelTables)
{
    TwinTables tables(function, *arch.instructions);
    UnwindState unwind = UnwindState::atEntry(function);
    auto writeBody = [&](const Graph &own, const Graph *other) {
        TwinBlocks blocks = TwinWriter({function, arch, calls, printer, tables}, own, other).run(unwind);
        tables.finishBody(blocks, labelTables);
        return blocks;
    };
    Optional<Graph> traced;
    if (!graph.blocks.front().records.empty()) {
        traced = copyForTracing(graph);
        graph.thirdBody = traced->blocks.front().twinStart;
    }
    TwinBlocks twins = writeBody(graph, traced ? &*traced : nullptr);
    if (traced)
        writeBody(*traced, &graph);
    function.setBBSectionsType(BasicBlockSection::Preset);
    function.assignBeginEndSections();
    return twins;
}

} // namespace dbmbpf
