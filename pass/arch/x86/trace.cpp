#include "arch/x86/trace.h"

#include "layout/control.h"
#include "layout/symbols.h"
#include "layout/trace.h"

namespace dbmbpf::x86
{

void X86TraceEmitter::chargeLane(InsertionPoint &at, DeferredOutput &deferred, MCSymbol *firstCounter,
                                 const Address &lane, const Charge &charge)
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
    deferred.addStub([this, firstCounter, charge, overdrawn, back, lane](InsertionPoint &stub) {
        stub.live |= names.containing[lane.base];
        stub.label(overdrawn);
        control.callRuntime(stub, SYMBOL_NAME(SYMBOL_CLOCK), {RuntimeArgument::Constant, *charge.place},
                            {RuntimeArgument::CounterAddress, charge.face, firstCounter});
        control.jump(stub, charge.traced ? When::Dormant : When::Always, back);
        if (!charge.traced)
            return;
        // The third body starts the block again.
        if (charge.isFirst)
            (build(stub, names.SUB64mi32) << lane).addImm(-charge.instructions);
        restoreAndJump(stub, charge.traced);
    });
}

void X86TraceEmitter::addAndCharge(InsertionPoint &at, DeferredOutput &deferred, Counter counter, int amount,
                                   const Charge &charge)
{
    counters.changeCounter(at, counter, 0, [&](const Address &address) {
        Address lane = address;
        int64_t distance = (int64_t{charge.lane} - counter.index) * wordSize;
        if (lane.displacement.isImm())
            lane.displacement.setImm(lane.displacement.getImm() + distance);
        else
            lane.displacement.setOffset(lane.displacement.getOffset() + distance);
        counters.addTo(at, address, charge.isFirst ? 0 : amount);
        chargeLane(at, deferred, counter.first, lane, charge);
        counters.addTo(at, address, charge.isFirst ? amount : 0);
    });
}

static unsigned lastScratch(RegisterSet registers)
{
    return Log2_32(registers & allScratch);
}

static int sizeOf(ArrayRef<Capture> captures)
{
    int size = 0;
    for (const Capture &capture : captures)
        size += capture.size();
    return size;
}

Address X86TraceEmitter::loadTraceCursor(InsertionPoint &at, unsigned reg)
{
    build(at, names.MOV64rm, reg) << moduleField(offsetof(control_module, trace_offset));
    return {reg, MachineOperand::CreateImm(0), names.FS};
}

void X86TraceEmitter::crossIfTracing(InsertionPoint &at, DeferredOutput &deferred, MCSymbol *traced)
{
    unsigned scratch = freeScratch(at.live).value_or(R11);
    preserving(at, flagsBit | bit(scratch), false, [&](int) {
        Address cursor = loadTraceCursor(at, names.scratch64[scratch]);
        (build(at, names.CMP64mi8) << cursor).addImm(0);
        if (!at.saved.registers) {
            branch(at, NotEqual, traced);
            return;
        }
        MCSymbol *leaving = function.getContext().createTempSymbol();
        branch(at, NotEqual, leaving);
        deferred.addStub([this, leaving, traced](InsertionPoint &stub) {
            stub.label(leaving);
            restoreAndJump(stub, traced);
        });
    });
}

uint32_t X86TraceEmitter::describe(SavedState saved) const
{
    uint32_t description = (saved.registers & flagsBit ? TRACE_SAVED_FLAGS : 0) |
                           (saved.skippedBytes ? TRACE_SAVED_RED_ZONE : 0);
    for (unsigned scratch = 0; scratch < ScratchCount; scratch++)
        description |= saved.registers & bit(scratch) ? names.addressBits[names.scratch64[scratch]] : 0;
    return description;
}

// The runtime finds the program's own registers by the description of what was pushed.
void X86TraceEmitter::callSync(InsertionPoint &at, const Address &place)
{
    uint64_t outer = describe(at.saved);
    preserving(at, bit(R10) | bit(R11), true, [&](int) {
        build(at, names.LEA64r, names.scratch64[R11]) << place;
        build(at, names.MOV64ri, names.scratch64[R10])
            .addImm(static_cast<int64_t>(outer << 32 | describe(at.saved)));
        build(at, names.CALL64pcrel32).addSym(symbol(SYMBOL_NAME(SYMBOL_TRACE)));
    });
}

// The cursor is read again, since a signal handler may have come between reading it and adding to it. With
// one instruction, xadd, each record would wait five times as long for the last.
void X86TraceEmitter::reserveRecord(InsertionPoint &at, DeferredOutput &deferred, const RecordPlace &place,
                                    int size, unsigned end, unsigned spare)
{
    MCContext &context = function.getContext();
    MCSymbol *again = context.createTempSymbol();
    MCSymbol *slowPath = context.createTempSymbol();
    MCSymbol *reserved = context.createTempSymbol();
    at.label(again);
    Address cursor = loadTraceCursor(at, spare);
    build(at, names.MOV64rm, end) << cursor;
    (build(at, names.ADD64mi8) << cursor).addImm(size);
    build(at, names.ADD64ri8, end).addReg(end).addImm(size);
    build(at, names.CMP64rm).addReg(end) << cursor;
    branch(at, NotEqual, again);
    build(at, names.TEST64ri32).addReg(end).addImm(TRACE_CHUNK_BYTES);
    branch(at, Equal, slowPath);
    at.label(reserved);
    deferred.addStub([=](InsertionPoint &stub) {
        stub.label(slowPath);
        callSync(stub, addressOf(place.firstTwin, place.record.number));
        control.jump(stub, When::Counting, again);
        if (place.untraced) {
            restoreAndJump(stub, place.untraced);
            return;
        }
        build(stub, names.LEA64r, end)
            << addressOf(symbol(SYMBOL_NAME(SYMBOL_TRACE_DISCARD)), TRACE_MAX_RECORD);
        control.jump(stub, When::Always, reserved);
    });
}

void X86TraceEmitter::storeCapture(InsertionPoint &at, const Record &record, const Capture &capture,
                                   unsigned end, unsigned spare, int pushed, const MachineInstr *call)
{
    unsigned value = capture.callee ? spare : names.integer64[capture.reg];
    if (capture.callee) {
        buildWithTarget(
            *call, names.MOV64rr, names.MOV64rm, [&](unsigned opcode) { return build(at, opcode, spare); },
            pushed);
        build(at, names.SUB64rm, spare).addReg(spare) << gotEntryOf(*capture.callee);
    } else if (value == names.RSP && pushed) {
        value = spare;
        build(at, names.LEA64r, spare) << offsetFrom(names.RSP, pushed);
    }
    if (capture.isNarrow)
        value = *find_if(function.getSubtarget().getRegisterInfo()->subregs(value),
                         [&](MCPhysReg part) { return names.integer32->contains(part); });
    Address address = offsetFrom(end, -sizeOf({&capture, record.captures.end()}));
    (build(at, capture.isNarrow ? names.MOV32mr : names.MOV64mr) << address).addReg(value);
}

RegisterSet X86TraceEmitter::startRecord(InsertionPoint &at, DeferredOutput &deferred,
                                         const RecordPlace &place)
{
    const Record &record = place.record;
    RegisterSet usable = allScratch;
    for (const Capture &capture : record.captures) {
        if (!capture.callee && capture.step == record.step)
            usable &= ~names.containing[names.integer64[capture.reg]];
        for (unsigned index = 0; capture.callee && index < place.next->getDesc().getNumOperands(); index++)
            usable &= ~(place.next->getOperand(index).isReg()
                            ? names.containing[place.next->getOperand(index).getReg()]
                            : 0);
    }
    // The processor forwards the cursor fastest if its address is always in the same register.
    auto choose = [&](RegisterSet among) { return lastScratch(among & ~at.live ? among & ~at.live : among); };
    RegisterSet holders = record.holders ? record.holders : usable;
    unsigned holder = choose(holders & ~bit(R11) & ~at.live ? holders & ~bit(R11) : holders);
    unsigned other = choose(usable & ~bit(holder));
    unsigned end = names.scratch64[holder];
    unsigned spare = names.scratch64[other];
    bool isAbsolute = record.tag == TRACE_TAG_ABSOLUTE;
    int size = 1 + (isAbsolute ? wordSize : 0) + sizeOf(record.captures);

    preserving(at, flagsBit | bit(holder) | bit(other), false, [&](int pushed) {
        reserveRecord(at, deferred, place, size, end, spare);
        (build(at, names.MOV8mi) << offsetFrom(end, -size)).addImm(static_cast<int8_t>(record.tag));
        if (isAbsolute) {
            build(at, names.LEA64r, spare) << addressOf(place.firstTwin, record.number);
            build(at, names.ADD64rm, spare).addReg(spare) << moduleField(offsetof(control_module, trace_tag));
            (build(at, names.MOV64mr) << offsetFrom(end, 1 - size)).addReg(spare);
        }
        for (const Capture &capture : record.captures) {
            if (capture.step == record.step)
                storeCapture(at, record, capture, end, spare, pushed, place.next);
        }
    });
    return record.holders ? bit(holder) : 0;
}

void X86TraceEmitter::capture(InsertionPoint &at, const Record &record, const Capture &capture,
                              RegisterSet holder)
{
    storeCapture(at, record, capture, names.scratch64[lastScratch(holder)], 0, 0, nullptr);
}

} // namespace dbmbpf::x86
