#include "counting.h"

#include "layout/clock.h"

#include <llvm/ADT/bit.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

unsigned Counting::laneOf(unsigned slot) const
{
    return graph.slotCount + slot % CLOCK_LANES;
}

void Counting::checkBefore(Charge &charge, const Block &block, int ahead, bool mayCross) const
{
    unsigned index = graph.indexOf(block);
    charge.traced = traced && mayCross ? traced->blocks[index].afterHook : nullptr;
    charge.place = bit_cast<uint64_t>(clock_place{graph.slotCount, charge.traced != nullptr, index, ahead});
}

void Counting::add(unsigned slot, int amount, int instructions, const Block *next)
{
    Charge charge{graph.slotCount, laneOf(slot), instructions, None};
    if (next && instructions > 0)
        checkBefore(charge, *next, next->ahead, true);
    if (instructions == 0)
        emitter.add(body.at, counter(slot), amount);
    else
        emitter.addAndCharge(body.at, body, counter(slot), amount, charge);
}

// The charge comes first, so that an interval always ends on the way into a block.
void Counting::countBlock(const Block &block)
{
    int amount = block.counted ? static_cast<int>(block.rounds) : 0;
    if (!block.charge) {
        if (block.counted)
            emitter.add(body.at, counter(block.slot), amount);
        return;
    }
    int instructions = *block.charge * static_cast<int>(block.rounds);
    Charge charge{graph.slotCount, laneOf(block.slot), instructions, None, true};
    if (block.followsUncertain) {
        charge.numberEnd = block.chargeEnd;
        charge.instructions += CLOCK_UNFINISHED_BIAS;
    }
    if (instructions > 0 || block.followsUncertain)
        checkBefore(charge, block, block.ahead - instructions,
                    block.counterStep == 0 && !block.followsUncertain);
    emitter.addAndCharge(body.at, body, counter(block.slot), amount, charge);
}

void Counting::countEdge(const Edge &edge)
{
    add(edge.slot, 1, edge.charge, &graph.blocks[edge.target]);
}

void Counting::countCrossing(const Block &block, int change)
{
    const Edge &edge = *find_if(block.edges, [](const Edge &other) { return other.kind == NOTE_EDGE_CROSS; });
    add(edge.slot, change, change * edge.charge, nullptr);
}

void Counting::takeBackRounds(const Block &block, unsigned rounds)
{
    int amount = -static_cast<int>(rounds);
    add(block.slot, amount, amount * block.charge.value_or(0), nullptr);
}

// Each element is an instruction. The next block checks the lane.
void Counting::countRepeats(const Block &block, const Site &site, bool takesBack)
{
    emitter.count(body.at, counter(site.slot), takesBack ? Change::SubtractRepeats : Change::AddRepeats);
    if (graph.hasClock && &block != &graph.blocks.back())
        emitter.count(body.at, counter(laneOf((&block + 1)->slot)),
                      takesBack ? Change::AddRepeats : Change::SubtractRepeats);
}

void Counting::takeBackRepeats(const Block &block, const Site &site)
{
    countRepeats(block, site, true);
}

void Counting::countLength(const Block &block, const Site &site)
{
    const MachineInstr &instruction = *block.steps[site.step].instruction;
    if (site.kind == NOTE_SITE_REP) {
        countRepeats(block, site, false);
    } else if (site.kind == NOTE_SITE_MASK) {
        emitter.countElements(body.at, counter(site.slot), instruction);
    } else if (note_site_has_slot(site.kind)) {
        MCSymbol *skip = instruction.getMF()->getContext().createTempSymbol();
        if (site.onlyIfCalling)
            emitter.skipUnlessCalling(body.at, instruction, *site.onlyIfCalling, skip);
        else if (instruction.isReturn() && !instruction.isBarrier())
            emitter.skipUnlessTaken(body.at, instruction, skip);
        emitter.count(body.at, counter(site.slot), Change::AddLength);
        body.at.label(skip);
    }
}

} // namespace dbmbpf
