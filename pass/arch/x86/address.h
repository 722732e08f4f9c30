// A memory operand, which LLVM keeps as five operands of the instruction.
#pragma once

#include <llvm/CodeGen/MachineInstrBuilder.h>

namespace dbmbpf::x86
{

// The order of those operands.
enum AddressPart : unsigned {
    Base,
    Scale,
    Index,
    Displacement,
    Segment,
    AddressParts
};

// segment:displacement(base,index), with a scale of 1. Register 0 stands for none.
struct Address {
    unsigned base = 0;
    llvm::MachineOperand displacement = llvm::MachineOperand::CreateImm(0);
    unsigned segment = 0;
    unsigned index = 0;
};

inline Address offsetFrom(unsigned base, int64_t offset)
{
    return {base, llvm::MachineOperand::CreateImm(offset)};
}

// Appends the five operands to an instruction.
inline const llvm::MachineInstrBuilder &operator<<(const llvm::MachineInstrBuilder &builder,
                                                   const Address &address)
{
    return builder.addReg(address.base)
        .addImm(1)
        .addReg(address.index)
        .add(address.displacement)
        .addReg(address.segment);
}

// The index of the first of the five operands, if the instruction has an explicit memory operand.
inline llvm::Optional<unsigned> findAddress(const llvm::MachineInstr &instruction)
{
    llvm::ArrayRef<llvm::MCOperandInfo> operands(instruction.getDesc().opInfo_begin(),
                                                 instruction.getDesc().opInfo_end());
    auto isMemory = [](const llvm::MCOperandInfo &operand) {
        return operand.OperandType == llvm::MCOI::OPERAND_MEMORY;
    };
    if (llvm::count_if(operands, isMemory) != AddressParts)
        return llvm::None;
    return llvm::find_if(operands, isMemory) - operands.begin();
}

} // namespace dbmbpf::x86
