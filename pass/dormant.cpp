#include "dormant.h"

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
    DormantEditor(const Prologue &prologue, const Twins &twins, bool needsGate, Emitter &emitter,
                  Printer &printer)
        : prologue(prologue), twins(twins), needsGate(needsGate), emitter(emitter), printer(printer)
    {
    }
    void edit(Block &block, const Block *previous);

private:
    void addHook(const Block &block);
    void keepFromEndingPrologue(MachineInstr &mark);
    void labelSteps(Block &block);
    void addTwinDistance(const Block &block, const Block &previous);

    const Prologue &prologue;
    const Twins &twins;
    bool needsGate;
    Emitter &emitter;
    Printer &printer;
    Cursor at;
};

void DormantEditor::edit(Block &block, const Block *previous)
{
    if (block.opensParent) {
        if (previous && block.isTranslatedTarget && !twins.empty())
            addTwinDistance(block, *previous);
        // With labels after its branches, the block before no longer shows LLVM where it can go.
        block.parent->setLabelMustBeEmitted();
        at.block = block.parent;
        at.before = block.parent->begin();
    }
    std::advance(at.before, block.preamble.size());
    if (!block.isLandingMark)
        addHook(block);
    else if (block.hook == Hook::Entry && needsGate)
        keepFromEndingPrologue(*block.steps.front().instruction);
    labelSteps(block);
    if (block.isLandingMark)
        addHook(block);
    if (block.marker)
        block.preamble.front()->eraseFromParent();
}

void DormantEditor::addHook(const Block &block)
{
    if (block.hook == Hook::None)
        return;
    at.live = block.live;
    at.frame = block.frame;
    at.flags = MachineInstr::NoFlags;
    at.location = block.location();
    switch (block.hook) {
    case Hook::Entry:
        at.location = DebugLoc();
        at.flags = MachineInstr::FrameSetup;
        if (needsGate && !prologue.lateGate) {
            if (prologue.isEmpty && !block.isLandingMark)
                printer.printLineAt(at, prologue.entryLine, true);
            emitter.gate(at, block.unsure);
        }
        break;
    case Hook::LateGate:
        at.location = prologue.lateGate->getDebugLoc();
        if (needsGate)
            emitter.gate(at, block.unsure);
        break;
    case Hook::LoopCheck:
        if (!twins.empty())
            emitter.gate(at, block.unsure);
        break;
    default:
        // The twin has no code for a landing pad's hook, so a breakpoint here would be met again there.
        if (block.hook == Hook::Catch)
            at.location = DebugLoc();
        emitter.callRuntime(at, block.call.entry, block.call.first, block.call.second);
        if (!twins.empty())
            emitter.jump(at, When::Counting, block.twinResume);
    }
    at.label(block.dormantResume);
}

// A breakpoint ahead of the gate would be met again in the twin. LLVM gives frame setup code no line, and so
// does not take it for the end of the prologue.
void DormantEditor::keepFromEndingPrologue(MachineInstr &mark)
{
    mark.setFlag(MachineInstr::FrameSetup);
    if (prologue.isEmpty)
        printer.printLineAt(at, prologue.entryLine, true);
}

void DormantEditor::labelSteps(Block &block)
{
    at.label(block.start);
    Site *site = block.sites.begin();
    for (unsigned step = 0; step <= block.steps.size(); step++) {
        for (; site != block.sites.end() && site->step == step; site++) {
            site->label = block.parent->getParent()->getContext().createTempSymbol();
            at.label(site->label);
        }
        if (step < block.steps.size())
            ++at.before;
    }
    at.label(block.end);
}

// The distance is data at the end of the block before, so it takes over the target's alignment.
void DormantEditor::addTwinDistance(const Block &block, const Block &previous)
{
    MachineBasicBlock &target = *block.parent;
    at.location = DebugLoc();
    at.flags = MachineInstr::NoFlags;
    if (any_of(previous.edges, [](const Edge &edge) { return edge.kind == NOTE_EDGE_FALL; }))
        emitter.jump(at, When::Always, target.getSymbol());
    printer.printAt(at.label(target.getParent()->getContext().createTempSymbol()),
                    [&emitter = emitter, dormant = target.getSymbol(),
                     twin = block.landing ? block.landing : twins.lookup(&target)->getSymbol(),
                     alignment = target.getAlignment()](MCStreamer &out) {
                        emitter.printTwinDistance(out, dormant, twin, alignment);
                    });
    target.setAlignment(Align(1));
}

} // namespace

void editDormantBody(Graph &graph, const Twins &twins, bool needsGate, Emitter &emitter, Printer &printer)
{
    DormantEditor editor(graph.prologue, twins, needsGate, emitter, printer);
    const Block *previous = nullptr;
    for (Block &block : graph.blocks) {
        editor.edit(block, previous);
        previous = &block;
    }
}

} // namespace dbmbpf
