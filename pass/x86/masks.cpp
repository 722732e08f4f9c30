// How many elements a gather, a scatter or a masked access touches is known only as it runs, so the twin
// counts the bits of its mask. LLVM's public tables do not describe masks, but its names for opcodes and
// register classes do.
#include "x86/masks.h"

#include "x86/addresses.h"
#include "x86/emitter.h"

namespace dbmbpf::x86
{

static StringRef opcodeName(const MachineInstr &instruction)
{
    return instruction.getMF()->getSubtarget().getInstrInfo()->getName(instruction.getOpcode());
}

// VBROADCASTF32X4rmk repeats four elements. VBROADCASTSSZrmk repeats one, and so does the b of VADDPSZrmbk.
static unsigned elementsInMemory(StringRef name, unsigned lanes)
{
    if (!name.contains("BROADCAST"))
        return name.contains('b') ? 1 : lanes;
    size_t times = name.find('X');
    return times == StringRef::npos ? 1 : name[times + 1] - '0';
}

// AVX-512 takes the mask of eight lanes from a register of the class VK8WM.
static Optional<Mask> findMaskRegister(const MachineInstr &instruction, StringRef name)
{
    const TargetRegisterInfo &registers = *instruction.getMF()->getSubtarget().getRegisterInfo();
    const MCInstrDesc &description = instruction.getDesc();
    for (unsigned index = description.getNumDefs(); index < description.getNumOperands(); index++) {
        const MCOperandInfo &operand = description.OpInfo[index];
        if (operand.OperandType != MCOI::OPERAND_REGISTER || operand.RegClass < 0)
            continue;
        StringRef kind = registers.getRegClassName(registers.getRegClass(operand.RegClass));
        unsigned lanes = 0;
        if (kind.consume_front("VK") && !kind.consumeInteger(10, lanes) && kind == "WM")
            return Mask{instruction.getOperand(index).getReg(), lanes, elementsInMemory(name, lanes), 0};
    }
    return None;
}

static Optional<Mask> findMaskVector(const MachineInstr &instruction, StringRef name)
{
    unsigned vectorBytes = name.contains('Y') ? 32 : name.startswith("MMX") ? 8 : 16;
    auto maskAt = [&](unsigned operand, unsigned laneBytes, unsigned widest) {
        unsigned lanes = vectorBytes / std::max(laneBytes, widest);
        return Mask{instruction.getOperand(operand).getReg(), lanes, lanes, laneBytes};
    };
    if (name.contains("MASKMOVDQU") || name.startswith("MMX_MASKMOVQ"))
        return maskAt(1, 1, 0);
    auto elementBytes = [&] { return name.startswith("PD") || name.startswith("Q") ? 8U : 4U; };
    if (name.consume_front("VMASKMOV") || name.consume_front("VPMASKMOV"))
        return maskAt(name.endswith("mr") ? AddressParts : 1, elementBytes(), 0);
    if (!name.consume_front("VGATHER") && !name.consume_front("VPGATHER"))
        return None;
    unsigned indexBytes = name.startswith("Q") ? 8 : 4;
    name = name.drop_front();
    return maskAt(instruction.getNumExplicitOperands() - 1, elementBytes(), indexBytes);
}

Optional<Mask> findMask(const MachineInstr &instruction)
{
    StringRef name = opcodeName(instruction);
    Optional<Mask> mask =
        name.startswith("V") && findAddress(instruction) ? findMaskRegister(instruction, name) : None;
    return mask ? mask : findMaskVector(instruction, name);
}

// A gather clears its mask, so the compiler sets it anew just before.
bool isFull(const Mask &mask, const MachineInstr &instruction)
{
    const TargetRegisterInfo *registers = instruction.getMF()->getSubtarget().getRegisterInfo();
    const MachineInstr *setter = instruction.getPrevNode();
    while (setter && !setter->modifiesRegister(mask.reg, registers))
        setter = setter->getPrevNode();
    if (!setter)
        return false;
    StringRef name = opcodeName(*setter);
    bool compares = name == "VPCMPEQDrr" || name == "VPCMPEQDYrr" || (name == "KXNORWrr" && mask.lanes <= 16);
    return compares && registers->isSubRegisterEq(setter->getOperand(0).getReg(), mask.reg) &&
           setter->getOperand(1).getReg() == setter->getOperand(2).getReg();
}

// The opcode that moves the mask's bits to an integer register, and how many it moves. A program with only
// AVX-512F has the narrowest kmov alone, and one without AVX must not get its encodings.
static std::pair<unsigned, unsigned> chooseMove(const Names &names, const Mask &mask,
                                                const MachineInstr &access)
{
    if (mask.laneBytes == 0)
        return mask.lanes <= 16 ? std::pair(names.KMOVWrk, 16U)
                                : std::pair(mask.lanes == 32 ? names.KMOVDrk : names.KMOVQrk, mask.lanes);
    if (mask.laneBytes == 1) {
        bool isAvx = opcodeName(access).startswith("V");
        return {mask.lanes == 8 ? names.MMX_PMOVMSKBrr
                : isAvx         ? names.VPMOVMSKBrr
                                : names.PMOVMSKBrr,
                mask.lanes};
    }
    bool isWide = mask.lanes * mask.laneBytes == 32;
    if (mask.laneBytes == 8)
        return {isWide ? names.VMOVMSKPDYrr : names.VMOVMSKPDrr, mask.lanes};
    return isWide ? std::pair(names.VMOVMSKPSYrr, 8U) : std::pair(names.VMOVMSKPSrr, 4U);
}

void X86Emitter::countElements(Cursor &at, Counter counter, const MachineInstr &access)
{
    const Mask mask = *findMask(access);
    bool folds = mask.elements > 1 && mask.elements < mask.lanes;
    unsigned first = freeScratch(at.live).value_or(RAX);
    unsigned second = freeScratch(at.live | bit(first)).value_or(first == RCX ? RAX : RCX);
    unsigned bits = names.scratch64[first];
    unsigned upper = names.scratch64[second];
    auto keep = [&](unsigned count) {
        build(at, names.AND64ri32, bits).addReg(bits).addImm(maskTrailingOnes<uint32_t>(count));
    };

    preserving(at, flagsBit | bit(first) | (folds ? bit(second) : 0), false, [&](int) {
        auto [move, moved] = chooseMove(names, mask, access);
        build(at, move, moved == 64 ? bits : names.scratch32[first]).addReg(mask.reg);
        if (moved > mask.lanes)
            keep(mask.lanes);
        // An element of a broadcast is read if any of its lanes is on.
        for (unsigned half = mask.lanes / 2; folds && half >= mask.elements; half /= 2) {
            build(at, names.MOV64rr, upper).addReg(bits);
            build(at, names.SHR64ri, upper).addReg(upper).addImm(half);
            build(at, names.OR64rr, bits).addReg(bits).addReg(upper);
            keep(half);
        }
        Registers live = std::exchange(at.live, at.live & ~flagsBit);
        changeCounter(at, counter, bit(first), [&](const Address &slot) {
            if (mask.elements == 1) {
                build(at, names.CMP64ri8).addReg(bits).addImm(1);
                (build(at, names.SBB64mi8) << slot).addImm(-1);
            } else {
                build(at, names.POPCNT64rr, bits).addReg(bits);
                (build(at, names.ADD64mr) << slot).addReg(bits);
            }
        });
        at.live = live;
    });
}

} // namespace dbmbpf::x86
