#include "bodies/twin_counters.h"

#include "layout/clock.h"

#include <llvm/ADT/bit.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

unsigned TwinCounters::laneOf(unsigned index) const
{
    return graph.counterCount + index % CLOCK_LANES;
}

void TwinCounters::checkBefore(Charge &charge, const Block &block, int ahead, bool mayCross) const
{
    unsigned index = graph.indexOf(block);
    charge.traced = traced && mayCross ? traced->blocks[index].afterHook : nullptr;
    charge.place =
        bit_cast<uint64_t>(clock_place{graph.counterCount, charge.traced != nullptr, index, ahead});
}

// `instructions` is the charge. The clock is checked only if it is known which block comes `next`.
void TwinCounters::add(unsigned index, int amount, int instructions, const Block *next)
{
    Charge charge{graph.counterCount, laneOf(index), instructions, None};
    if (next && instructions > 0)
        checkBefore(charge, *next, next->ahead, true);
    if (instructions == 0)
        emitter.add(body.at, counterAt(index), amount);
    else
        clock.addAndCharge(body.at, body, counterAt(index), amount, charge);
}

// The charge comes first, so that an interval always ends on the way into a block.
void TwinCounters::countBlock(const Block &block)
{
    int amount = block.counted ? static_cast<int>(block.unrollFactor) : 0;
    if (!block.charge) {
        if (block.counted)
            emitter.add(body.at, counterAt(block.counter), amount);
        return;
    }
    int instructions = *block.charge * static_cast<int>(block.unrollFactor);
    Charge charge{graph.counterCount, laneOf(block.counter), instructions, None, true};
    if (block.followsUncertain) {
        charge.numberEnd = block.chargeEnd;
        charge.instructions += CLOCK_UNFINISHED_BIAS;
    }
    if (instructions > 0 || block.followsUncertain)
        checkBefore(charge, block, block.ahead - instructions,
                    block.counterStep == 0 && !block.followsUncertain);
    clock.addAndCharge(body.at, body, counterAt(block.counter), amount, charge);
}

void TwinCounters::countEdge(const Edge &edge)
{
    add(edge.counter, 1, edge.charge, &graph.blocks[edge.target]);
}

void TwinCounters::countCrossing(const Block &block, int change)
{
    const Edge &edge = *block.findEdge(NOTE_EDGE_CROSS);
    add(edge.counter, change, change * edge.charge, nullptr);
}

void TwinCounters::takeBackIterations(const Block &block, unsigned iterations)
{
    int amount = -static_cast<int>(iterations);
    add(block.counter, amount, amount * block.charge.value_or(0), nullptr);
}

// To the instruction clock each repeat is an instruction. The next block checks the clock.
void TwinCounters::countRepeats(const Block &block, const Site &site, bool takesBack)
{
    emitter.countLength(body.at, counterAt(site.counter),
                        takesBack ? LengthChange::SubtractRepeats : LengthChange::AddRepeats);
    if (graph.hasClock && &block != &graph.blocks.back())
        emitter.countLength(body.at, counterAt(laneOf((&block + 1)->counter)),
                            takesBack ? LengthChange::AddRepeats : LengthChange::SubtractRepeats);
}

void TwinCounters::takeBackRepeats(const Block &block, const Site &site)
{
    countRepeats(block, site, true);
}

void TwinCounters::countLength(const Block &block, const Site &site)
{
    const MachineInstr &instruction = *block.steps[site.step].instruction;
    if (site.kind == NOTE_SITE_REP) {
        countRepeats(block, site, false);
    } else if (site.kind == NOTE_SITE_MASK) {
        emitter.countElements(body.at, counterAt(site.counter), instruction);
    } else if (note_site_has_counter(site.kind)) {
        MCSymbol *skip = instruction.getMF()->getContext().createTempSymbol();
        if (site.onlyIfCalling)
            emitter.skipUnlessCalling(body.at, instruction, *site.onlyIfCalling, skip);
        else if (instruction.isReturn() && !instruction.isBarrier())
            emitter.skipUnlessTaken(body.at, instruction, skip);
        emitter.countLength(body.at, counterAt(site.counter), LengthChange::AddLength);
        body.at.label(skip);
    }
}

} // namespace dbmbpf
