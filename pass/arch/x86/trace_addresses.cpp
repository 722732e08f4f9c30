#include "arch/x86/trace_addresses.h"

#include "arch/x86/address.h"
#include "machine/queries.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>

using namespace llvm;

namespace dbmbpf::x86
{

template <typename Operands> static AddressRegisters readBy(const Names &names, const Operands &operands)
{
    AddressRegisters read = 0;
    for (const MachineOperand &operand : operands) {
        if (operand.isReg() && operand.isUse())
            read |= names.addressBits[operand.getReg()];
    }
    return read;
}

static AddressRegisters writtenBy(const Names &names, const MachineInstr &instruction)
{
    AddressRegisters written = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isReg() && operand.isDef())
            written |= names.addressBits[operand.getReg()];
        for (MCPhysReg reg : names.integer64) {
            if (operand.isRegMask() && operand.clobbersPhysReg(reg))
                written |= names.addressBits[reg];
        }
    }
    return written;
}

static AddressRegisters neededBy(const Names &names, const MachineInstr &instruction, bool usesStack)
{
    AddressRegisters stack = names.addressBits[names.RSP];
    if (instruction.isInlineAsm())
        return assemblyText(instruction).trim().empty() ? 0 : readBy(names, instruction.operands()) | stack;
    if (Optional<unsigned> address = findAddress(instruction))
        return readBy(names, ArrayRef(&instruction.getOperand(*address), AddressParts)) |
               (usesStack ? stack : 0);
    if (usesStack)
        return stack;
    return instruction.mayLoadOrStore() || names.repeats[instruction.getOpcode()]
               ? readBy(names, instruction.implicit_operands())
               : 0;
}

static AddressRegisters narrowedBy(const Names &names, const MachineInstr &instruction)
{
    if (instruction.isInlineAsm() || instruction.getNumExplicitDefs() != 1 ||
        !names.integer32->contains(instruction.getOperand(0).getReg()))
        return 0;
    return names.addressBits[instruction.getOperand(0).getReg()];
}

AddressFlow addressFlow(const Names &names, const MachineInstr &instruction)
{
    // KILL and IMPLICIT_DEF change nothing.
    if (instruction.isMetaInstruction())
        return {};
    AddressRegisters stack = names.addressBits[names.RSP];
    AddressRegisters written = writtenBy(names, instruction);
    unsigned opcode = instruction.getOpcode();
    if (names.isFollowed[opcode]) {
        AddressRegisters result = names.addressBits[instruction.getOperand(0).getReg()];
        return {0, readBy(names, instruction.explicit_operands()), result, written & ~result,
                narrowedBy(names, instruction)};
    }
    if (opcode == names.XOR32rr && instruction.getOperand(1).getReg() == instruction.getOperand(2).getReg())
        return {0, 0, written, 0, written};

    bool movesStack = instruction.hasRegisterImplicitUseOperand(names.RSP) && !instruction.isInlineAsm();
    AddressFlow flow{neededBy(names, instruction, movesStack || instruction.isReturn()), 0, 0, written,
                     narrowedBy(names, instruction)};
    if (movesStack) {
        flow.sources = flow.derives = stack;
        flow.destroys &= ~stack;
    }
    return flow;
}

} // namespace dbmbpf::x86
