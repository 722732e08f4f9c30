#include "arch/x86/masks.h"

#include "arch/x86/address.h"

#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>

using namespace llvm;

namespace dbmbpf::x86
{

static StringRef opcodeName(const MachineInstr &instruction)
{
    return instruction.getMF()->getSubtarget().getInstrInfo()->getName(instruction.getOpcode());
}

// For example, VBROADCASTF32X4rmk reads four elements. VBROADCASTSSZrmk reads one, and so does any opcode
// with a `b` for an embedded broadcast, such as VADDPSZrmbk.
static unsigned elementsInMemory(StringRef name, unsigned lanes)
{
    if (!name.contains("BROADCAST"))
        return name.contains('b') ? 1 : lanes;
    size_t times = name.find('X');
    return times == StringRef::npos ? 1 : name[times + 1] - '0';
}

// In AVX-512 the class of the mask operand gives the number of lanes: VK8WM is for eight.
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

// Before AVX-512, the mask is a vector. A gather has as many lanes as the wider of its elements and its
// indexes allow.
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

// A gather clears its mask, so the compiler sets a full one just before each, by comparing a register with
// itself.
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

// The move may need no more of the processor than the access does: AVX-512F has only the 16-bit kmov, and a
// program without AVX must not get a VEX encoding.
std::pair<unsigned, unsigned> chooseMaskMove(const Names &names, const Mask &mask, const MachineInstr &access)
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

} // namespace dbmbpf::x86
