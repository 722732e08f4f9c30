// Counters, and the lanes of the clock.
#include "x86/emitter.h"

namespace dbmbpf::x86
{

void X86Emitter::loadCounterAddress(Cursor &at, unsigned reg, const Address &address)
{
    build(at, names.LEA64r, reg) << address;
    if (inLibrary)
        build(at, names.ADD64rm, reg).addReg(reg)
            << addressOf(symbol(SYMBOL_NAME(SYMBOL_MODULE)), offsetof(control_module, counter_shift));
}

void X86Emitter::loadCounterBases(Cursor &at, Registers bases, MCSymbol *slots)
{
    for (; bases; bases &= bases - 1)
        loadCounterAddress(at, names.scratch64[countTrailingZeros(bases)], addressOf(slots));
}

// `change` must change a slot in one instruction, which a signal handler cannot come between.
void X86Emitter::changeCounter(Cursor &at, Counter counter, Registers operands,
                               function_ref<void(const Address &)> change)
{
    unsigned scratch = freeScratch(at.live | operands).value_or(operands & bit(R11) ? R10 : R11);

    preserving(at, flagsBit | (inLibrary && !at.bases ? bit(scratch) : 0), false, [&](int) {
        size_t offset = counter.slot * sizeof(uint64_t);
        Address slot = addressOf(counter.slots, offset);
        if (at.bases) {
            slot = offsetFrom(names.scratch64[countTrailingZeros(at.bases)], static_cast<int64_t>(offset));
        } else if (inLibrary) {
            loadCounterAddress(at, names.scratch64[scratch], slot);
            slot = {names.scratch64[scratch]};
        }
        slot.segment = names.GS;
        change(slot);
    });
}

void X86Emitter::addTo(Cursor &at, const Address &slot, int amount)
{
    if (amount == 1)
        build(at, names.INC64m) << slot;
    else if (amount != 0)
        (build(at, names.ADD64mi8) << slot).addImm(amount);
}

void X86Emitter::add(Cursor &at, Counter counter, int amount)
{
    changeCounter(at, counter, 0, [&](const Address &slot) { addTo(at, slot, amount); });
}

void X86Emitter::chargeLane(Cursor &at, TwinServices &twin, MCSymbol *slots, const Address &lane,
                            const Charge &charge)
{
    (build(at, isInt<8>(charge.instructions) ? names.SUB64mi8 : names.SUB64mi32) << lane)
        .addImm(charge.instructions);
    if (charge.numberEnd)
        at.label(charge.numberEnd);
    if (!charge.place)
        return;
    MCSymbol *overdrawn = function.getContext().createTempSymbol();
    MCSymbol *back = function.getContext().createTempSymbol();
    branch(at, Negative, overdrawn);
    at.label(back);
    twin.addStub([this, slots, charge, overdrawn, back, lane](Cursor &stub) {
        stub.live |= names.readBy[lane.base];
        stub.label(overdrawn);
        callRuntime(stub, SYMBOL_NAME(SYMBOL_CLOCK), {RuntimeArgument::Constant, *charge.place},
                    {RuntimeArgument::Slot, charge.face, slots});
        jump(stub, charge.traced ? When::Dormant : When::Always, back);
        if (!charge.traced)
            return;
        // The third body starts the block again.
        if (charge.isFirst)
            (build(stub, names.SUB64mi32) << lane).addImm(-charge.instructions);
        leaveFor(stub, charge.traced);
    });
}

void X86Emitter::addAndCharge(Cursor &at, TwinServices &twin, Counter counter, int amount,
                              const Charge &charge)
{
    changeCounter(at, counter, 0, [&](const Address &slot) {
        Address lane = slot;
        int64_t distance = (int64_t{charge.lane} - counter.slot) * wordSize;
        if (lane.displacement.isImm())
            lane.displacement.setImm(lane.displacement.getImm() + distance);
        else
            lane.displacement.setOffset(lane.displacement.getOffset() + distance);
        addTo(at, slot, charge.isFirst ? 0 : amount);
        chargeLane(at, twin, counter.slots, lane, charge);
        addTo(at, slot, charge.isFirst ? amount : 0);
    });
}

void X86Emitter::count(Cursor &at, Counter counter, Change change)
{
    unsigned amount = change == Change::AddLength ? RDX : RCX;
    changeCounter(at, counter, bit(amount), [&](const Address &slot) {
        (build(at, change == Change::SubtractRepeats ? names.SUB64mr : names.ADD64mr) << slot)
            .addReg(names.scratch64[amount]);
    });
}

} // namespace dbmbpf::x86
