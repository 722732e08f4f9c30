// LLVM does not install its x86 headers, so opcodes and registers are found by name, once.
#pragma once

#include "layout/trace.h"
#include "target.h"

#include <array>

namespace dbmbpf::x86
{

// clang-format off
#define DBMBPF_X86_OPCODES(X) \
    X(ADD64mi8) X(ADD64mr) X(ADD64rm) X(CALL64pcrel32) X(CMP64mr) X(CMP64rm) X(CMP64rr) X(ENDBR64) \
    X(INC64m) X(JCC_1) X(JMP_1) X(JMP64r) X(JMP64r_NT) X(JMP64m_NT) X(LEA64r) X(MOV64mr) X(MOV64ri) X(MOV64rm) \
    X(MOV64rr) X(POP64r) X(POPF64) X(PUSH64r) X(PUSHF64) X(RETI64) X(SUB64mr) X(WRGSBASE) \
    X(WRGSBASE64) X(RET64) X(SUB64mi8) X(SUB64mi32) X(Int_MemBarrier) \
    X(ADD64ri8) X(CMP64mi8) X(MOV8mi) X(SUB64rm) X(TEST64ri32) X(XOR32rr) X(MOV32mr) X(NOOP) \
    X(AND64ri32) X(CMP64ri8) X(OR64rr) X(POPCNT64rr) X(SBB64mi8) X(SHR64ri) X(KMOVWrk) X(KMOVDrk) X(KMOVQrk) \
    X(MMX_PMOVMSKBrr) X(PMOVMSKBrr) X(VPMOVMSKBrr) X(VMOVMSKPDrr) X(VMOVMSKPDYrr) X(VMOVMSKPSrr) X(VMOVMSKPSYrr)
#define DBMBPF_X86_REGISTERS(X) X(RSP) X(RBP) X(RIP) X(FS) X(GS)
// clang-format on

// The bits of Registers. These are all the integer registers that a call may clobber.
enum Scratch : unsigned {
    RAX,
    RCX,
    RDX,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    ScratchCount
};
constexpr Registers flagsBit = 1U << ScratchCount;
constexpr Registers allScratch = flagsBit - 1;

constexpr Registers bit(unsigned scratch)
{
    return 1U << scratch;
}

// The operands of an address.
enum AddressPart : unsigned {
    Base,
    Scale,
    Index,
    Displacement,
    Segment,
    AddressParts
};

struct Names {
#define DBMBPF_X86_FIELD(name) unsigned name = 0;
    DBMBPF_X86_OPCODES(DBMBPF_X86_FIELD)
    DBMBPF_X86_REGISTERS(DBMBPF_X86_FIELD)
#undef DBMBPF_X86_FIELD
    std::array<unsigned, ScratchCount> scratch64{};
    std::array<unsigned, ScratchCount> scratch32{};
    std::vector<llvm::MCPhysReg> scratchParts;
    std::vector<Registers> readBy; // by register number
    std::vector<Registers> replacedBy;
    std::array<unsigned, TRACE_REGISTERS> integer64{}; // in the processor's numbering
    const llvm::TargetRegisterClass *integer32 = nullptr;
    std::vector<AddressRegisters> addressBits; // by register number
    std::vector<bool> repeats;                 // by opcode, like the next
    std::vector<bool> isFollowed;              // see TRACE_FOLLOWED
    unsigned threadPointerOffsetFlag = 0;
    unsigned gotEntryFlag = 0;

    static const Names &get(const llvm::MachineFunction &function);
};

std::unique_ptr<InstructionSet> createInstructionSet(const llvm::MachineFunction &function, bool inLibrary);

} // namespace dbmbpf::x86
