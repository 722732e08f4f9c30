#include "bodies/dormant.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

class DormantEditor
{
public:
    DormantEditor(const Prologue &prologue, const TwinBlocks &twins, bool needsGate, const Arch &arch,
                  Printer &printer)
        : prologue(prologue), twins(twins), needsGate(needsGate), control(*arch.control), jumps(*arch.jumps),
          printer(printer)
    {
    }
    void edit(Block &block, const Block *previous);

private:
    void addHook(const Block &block);
    void keepFromEndingPrologue(MachineInstr &mark);
    void labelSteps(Block &block);
    void addTwinDistance(const Block &block, const Block &previous);

    const Prologue &prologue;
    const TwinBlocks &twins;
    bool needsGate;
    ControlEmitter &control;
    TranslatedJumpEmitter &jumps;
    Printer &printer;
    InsertionPoint at;
};

void DormantEditor::edit(Block &block, const Block *previous)
{
    if (block.startsMachineBlock) {
        if (previous && block.isTranslatedTarget && !twins.empty())
            addTwinDistance(block, *previous);
        // The block before this one now has labels after its branches. LLVM then takes it to only fall
        // through, and would leave out this block's label.
        block.machineBlock->setLabelMustBeEmitted();
        at.block = block.machineBlock;
        at.before = block.machineBlock->begin();
    }
    std::advance(at.before, block.preamble.size());
    if (!block.holdsOnlyTargetMark)
        addHook(block);
    else if (block.hook == Hook::Entry && needsGate)
        keepFromEndingPrologue(*block.steps.front().instruction);
    labelSteps(block);
    if (block.holdsOnlyTargetMark)
        addHook(block);
    if (block.marker)
        block.preamble.front()->eraseFromParent();
}

void DormantEditor::addHook(const Block &block)
{
    if (block.hook == Hook::None)
        return;
    at.live = block.live;
    at.unwind = block.unwind;
    at.flags = MachineInstr::NoFlags;
    at.location = block.location();
    switch (block.hook) {
    case Hook::Entry:
        at.location = DebugLoc();
        at.flags = MachineInstr::FrameSetup;
        if (needsGate && !prologue.lateGate) {
            if (prologue.isEmpty && !block.holdsOnlyTargetMark)
                printer.printLineAt(at, prologue.entryLine, true);
            control.gate(at, block.slowPath);
        }
        break;
    case Hook::LateGate:
        at.location = prologue.lateGate->getDebugLoc();
        if (needsGate)
            control.gate(at, block.slowPath);
        break;
    case Hook::Check:
        if (!twins.empty())
            control.gate(at, block.slowPath);
        break;
    default:
        // A landing pad's hook gets no line. A thread that stopped at a breakpoint here would stop again in
        // the twin, which starts that line after the hook.
        if (block.hook == Hook::Catch)
            at.location = DebugLoc();
        control.callRuntime(at, block.call.entry, block.call.first, block.call.second);
        if (!twins.empty())
            control.jump(at, When::Counting, block.twinResume);
    }
    at.label(block.dormantResume);
}

// The target mark comes before the gate. If a breakpoint on the function went there, a thread would stop at
// it and again in the twin. LLVM gives frame setup code no line, and so does not take it for the end of the
// prologue.
void DormantEditor::keepFromEndingPrologue(MachineInstr &mark)
{
    mark.setFlag(MachineInstr::FrameSetup);
    if (prologue.isEmpty)
        printer.printLineAt(at, prologue.entryLine, true);
}

// Moves the insertion point past the block's steps, and labels its start, its sites and its end.
void DormantEditor::labelSteps(Block &block)
{
    at.label(block.start);
    Site *site = block.sites.begin();
    for (unsigned step = 0; step <= block.steps.size(); step++) {
        for (; site != block.sites.end() && site->step == step; site++) {
            site->label = block.machineBlock->getParent()->getContext().createTempSymbol();
            at.label(site->label);
        }
        if (step < block.steps.size())
            ++at.before;
    }
    at.label(block.end);
}

// Puts the distance to the twin just before a translated jump's target. It is data at the end of the previous
// block, which must jump over it if it falls through. No padding may come between the distance and the
// target, so the target's alignment is applied before the distance.
void DormantEditor::addTwinDistance(const Block &block, const Block &previous)
{
    MachineBasicBlock &target = *block.machineBlock;
    at.location = DebugLoc();
    at.flags = MachineInstr::NoFlags;
    if (previous.findEdge(NOTE_EDGE_FALL))
        control.jump(at, When::Always, target.getSymbol());
    printer.printAt(at.label(target.getParent()->getContext().createTempSymbol()),
                    [&jumps = jumps, dormant = target.getSymbol(),
                     twin = block.restoreStub ? block.restoreStub : twins.lookup(&target)->getSymbol(),
                     alignment = target.getAlignment()](MCStreamer &out) {
                        jumps.printTwinDistance(out, dormant, twin, alignment);
                    });
    target.setAlignment(Align(1));
}

} // namespace

void editDormantBody(Graph &graph, const TwinBlocks &twins, bool needsGate, const Arch &arch,
                     Printer &printer)
{
    DormantEditor editor(graph.prologue, twins, needsGate, arch, printer);
    const Block *previous = nullptr;
    for (Block &block : graph.blocks) {
        editor.edit(block, previous);
        previous = &block;
    }
}

} // namespace dbmbpf
