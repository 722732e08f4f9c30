#include "arch/x86/counters.h"

#include "arch/x86/masks.h"
#include "layout/control.h"

namespace dbmbpf::x86
{

void X86CounterEmitter::loadCounterAddress(InsertionPoint &at, unsigned reg, const Address &address)
{
    build(at, names.LEA64r, reg) << address;
    if (inLibrary)
        build(at, names.ADD64rm, reg).addReg(reg) << moduleField(offsetof(control_module, counter_shift));
}

void X86CounterEmitter::loadPointers(InsertionPoint &at, RegisterSet pointers, MCSymbol *firstCounter)
{
    for (; pointers; pointers &= pointers - 1)
        loadCounterAddress(at, names.scratch64[countTrailingZeros(pointers)], addressOf(firstCounter));
}

void X86CounterEmitter::changeCounter(InsertionPoint &at, Counter counter, RegisterSet operands,
                                      function_ref<void(const Address &)> change)
{
    unsigned scratch = freeScratch(at.live | operands).value_or(operands & bit(R11) ? R10 : R11);

    preserving(at, flagsBit | (inLibrary && !at.pointers ? bit(scratch) : 0), false, [&](int) {
        size_t offset = counter.index * sizeof(uint64_t);
        Address address = addressOf(counter.first, offset);
        if (at.pointers) {
            address =
                offsetFrom(names.scratch64[countTrailingZeros(at.pointers)], static_cast<int64_t>(offset));
        } else if (inLibrary) {
            loadCounterAddress(at, names.scratch64[scratch], address);
            address = {names.scratch64[scratch]};
        }
        address.segment = names.GS;
        change(address);
    });
}

void X86CounterEmitter::addTo(InsertionPoint &at, const Address &address, int amount)
{
    if (amount == 1)
        build(at, names.INC64m) << address;
    else if (amount != 0)
        (build(at, names.ADD64mi8) << address).addImm(amount);
}

void X86CounterEmitter::add(InsertionPoint &at, Counter counter, int amount)
{
    changeCounter(at, counter, 0, [&](const Address &address) { addTo(at, address, amount); });
}

void X86CounterEmitter::countLength(InsertionPoint &at, Counter counter, LengthChange change)
{
    unsigned amount = change == LengthChange::AddLength ? RDX : RCX;
    changeCounter(at, counter, bit(amount), [&](const Address &address) {
        (build(at, change == LengthChange::SubtractRepeats ? names.SUB64mr : names.ADD64mr) << address)
            .addReg(names.scratch64[amount]);
    });
}

// Moves the mask's bits to an integer register, and adds how many are set.
void X86CounterEmitter::countElements(InsertionPoint &at, Counter counter, const MachineInstr &access)
{
    const Mask mask = *findMask(access);
    bool folds = mask.elements > 1 && mask.elements < mask.lanes;
    unsigned bitsScratch = freeScratch(at.live).value_or(RAX);
    unsigned upperScratch = freeScratch(at.live | bit(bitsScratch)).value_or(bitsScratch == RCX ? RAX : RCX);
    unsigned bits = names.scratch64[bitsScratch];
    unsigned upper = names.scratch64[upperScratch];
    auto keepLowBits = [&](unsigned count) {
        build(at, names.AND64ri32, bits).addReg(bits).addImm(maskTrailingOnes<uint32_t>(count));
    };

    preserving(at, flagsBit | bit(bitsScratch) | (folds ? bit(upperScratch) : 0), false, [&](int) {
        auto [move, moved] = chooseMaskMove(names, mask, access);
        build(at, move, moved == 64 ? bits : names.scratch32[bitsScratch]).addReg(mask.reg);
        if (moved > mask.lanes)
            keepLowBits(mask.lanes);
        // A broadcast reads an element if any lane that gets it is selected. So fold the upper half of the
        // bits onto the lower, until there is one for each element.
        for (unsigned half = mask.lanes / 2; folds && half >= mask.elements; half /= 2) {
            build(at, names.MOV64rr, upper).addReg(bits);
            build(at, names.SHR64ri, upper).addReg(upper).addImm(half);
            build(at, names.OR64rr, bits).addReg(bits).addReg(upper);
            keepLowBits(half);
        }
        // The flags are saved already.
        RegisterSet live = std::exchange(at.live, at.live & ~flagsBit);
        changeCounter(at, counter, bit(bitsScratch), [&](const Address &address) {
            if (mask.elements == 1) {
                // The comparison carries only if no bit is set, so this adds 1 less the carry.
                build(at, names.CMP64ri8).addReg(bits).addImm(1);
                (build(at, names.SBB64mi8) << address).addImm(-1);
            } else {
                build(at, names.POPCNT64rr, bits).addReg(bits);
                (build(at, names.ADD64mr) << address).addReg(bits);
            }
        });
        at.live = live;
    });
}

void X86CounterEmitter::skipUnlessTaken(InsertionPoint &at, const MachineInstr &transfer, MCSymbol *skip)
{
    // The lowest bit of a condition code negates it.
    branch(at, transfer.getOperand(1).getImm() ^ 1, skip);
}

void X86CounterEmitter::skipUnlessCalling(InsertionPoint &at, const MachineInstr &call,
                                          const MachineOperand &callee, MCSymbol *skip)
{
    unsigned scratch = freeScratch(at.live).value_or(call.readsRegister(names.scratch64[R10]) ? R11 : R10);
    unsigned address = names.scratch64[scratch];
    preserving(at, bit(scratch), false, [&](int pushed) {
        build(at, names.MOV64rm, address) << gotEntryOf(callee);
        buildWithTarget(
            call, names.CMP64rr, names.CMP64rm,
            [&](unsigned opcode) { return build(at, opcode).addReg(address); }, pushed);
    });
    branch(at, NotEqual, skip);
}

} // namespace dbmbpf::x86
