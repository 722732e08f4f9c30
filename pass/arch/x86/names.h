// LLVM's numbers for the x86 opcodes and registers that the pass uses. LLVM does not install the headers that
// define them, so they are looked up by name, once.
#pragma once

#include "arch/arch.h"
#include "layout/trace.h"

#include <array>

namespace dbmbpf::x86
{

// clang-format off
#define DBMBPF_X86_OPCODES(X) \
    X(ADD64mi8) X(ADD64mr) X(ADD64rm) X(CALL64pcrel32) X(CMP64mr) X(CMP64rm) X(CMP64rr) X(ENDBR64) \
    X(INC64m) X(JCC_1) X(JMP_1) X(JMP64r) X(JMP64r_NT) X(JMP64m_NT) X(LEA64r) X(MOV64mr) X(MOV64ri) X(MOV64rm) \
    X(MOV64rr) X(POP64r) X(POPF64) X(PUSH64r) X(PUSHF64) X(RETI64) X(SUB64mr) X(WRGSBASE) \
    X(WRGSBASE64) X(SUB64mi8) X(SUB64mi32) X(Int_MemBarrier) \
    X(ADD64ri8) X(CMP64mi8) X(MOV8mi) X(SUB64rm) X(TEST64ri32) X(XOR32rr) X(MOV32mr) X(NOOP) \
    X(AND64ri32) X(CMP64ri8) X(OR64rr) X(POPCNT64rr) X(SBB64mi8) X(SHR64ri) X(KMOVWrk) X(KMOVDrk) X(KMOVQrk) \
    X(MMX_PMOVMSKBrr) X(PMOVMSKBrr) X(VPMOVMSKBrr) X(VMOVMSKPDrr) X(VMOVMSKPDYrr) X(VMOVMSKPSrr) X(VMOVMSKPSYrr)
#define DBMBPF_X86_REGISTERS(X) X(RSP) X(RBP) X(RIP) X(FS) X(GS)
// clang-format on

// The bits of a RegisterSet: the integer registers that a call may clobber, and above them the flags.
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
constexpr RegisterSet flagsBit = 1U << ScratchCount;
constexpr RegisterSet allScratch = flagsBit - 1;

constexpr RegisterSet bit(unsigned scratch)
{
    return 1U << scratch;
}

struct Names {
#define DBMBPF_X86_FIELD(name) unsigned name = 0;
    DBMBPF_X86_OPCODES(DBMBPF_X86_FIELD)
    DBMBPF_X86_REGISTERS(DBMBPF_X86_FIELD)
#undef DBMBPF_X86_FIELD

    // Indexed by Scratch.
    std::array<unsigned, ScratchCount> scratch64{};
    std::array<unsigned, ScratchCount> scratch32{};
    std::vector<llvm::MCPhysReg> scratchParts; // the scratch registers and all their subregisters
    // Indexed by LLVM's register number: see InstructionSet.
    std::vector<RegisterSet> containing;
    std::vector<RegisterSet> replacedBy;
    std::vector<bool> repeats; // indexed by opcode: whether it is a `rep movs` or `rep stos`
    // The target flags of an operand for @tpoff and for @gotpcrel.
    unsigned threadPointerOffsetFlag = 0;
    unsigned gotEntryFlag = 0;

    // Only for the trace body.
    std::array<unsigned, TRACE_REGISTERS> integer64{}; // in the processor's numbering
    const llvm::TargetRegisterClass *integer32 = nullptr;
    std::vector<AddressRegisters> addressBits; // by register number
    std::vector<bool> isFollowed;              // by opcode: see TRACE_FOLLOWED

    static const Names &get(const llvm::MachineFunction &function);
};

} // namespace dbmbpf::x86
