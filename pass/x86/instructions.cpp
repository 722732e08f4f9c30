#include "calls.h"
#include "marker.h"
#include "x86/addresses.h"
#include "x86/masks.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Function.h>
#include <llvm/Support/Regex.h>

using namespace llvm;

namespace dbmbpf::x86
{
namespace
{

// Rough costs, in counter increments, of a push and pop, and of pushf and popf.
constexpr unsigned saveRegisterCost = 3;
constexpr unsigned saveFlagsCost = 25;

class X86InstructionSet : public InstructionSet
{
public:
    X86InstructionSet(const MachineFunction &function, bool inLibrary)
        : names(Names::get(function)), inLibrary(inLibrary),
          hasFramePointer(function.getSubtarget().getFrameLowering()->hasFP(function))
    {
    }

    Registers readBy(MCRegister reg) const override { return names.readBy[reg]; }
    Registers replacedBy(MCRegister reg) const override { return names.replacedBy[reg]; }

    // LLVM never keeps the flags across a call, whatever the mask says.
    Registers keptBy(const uint32_t *registerMask) const override
    {
        Registers kept = 0;
        for (MCPhysReg part : names.scratchParts) {
            if (!MachineOperand::clobbersPhysReg(registerMask, part))
                kept |= names.readBy[part];
        }
        return kept;
    }

    unsigned counterCost(Registers live) const override
    {
        return 1 + (live & flagsBit ? saveFlagsCost : 0) +
               (inLibrary && allTaken(live) ? saveRegisterCost : 0);
    }

    unsigned gateCost(Registers live) const override
    {
        if (live & flagsBit)
            return 0;
        return 1 + (allTaken(live) ? saveRegisterCost : 0);
    }

    Registers counterBaseRegisters() const override { return allScratch; }
    bool canLoadBase(Registers live) const override { return !inLibrary || !(live & flagsBit); }
    bool baseShortensCounters() const override { return inLibrary; }

    bool isLandingMark(const MachineInstr &instruction) const override
    {
        return instruction.getOpcode() == names.ENDBR64;
    }

    Optional<unsigned> repeatsAt(const MachineInstr &instruction) const override
    {
        if (!instruction.isInlineAsm())
            return names.repeats[instruction.getOpcode()] ? Optional(0U) : None;
        // Only a statement that is nothing but the string instruction has its count in rcx at the start.
        static const Regex alone("^[[:space:];]*(cld[[:space:];]+)?rep(e|z|ne|nz)?[[:space:];]+"
                                 "(movs|stos|lods|cmps|scas)[bwldq]?[[:space:];]*$",
                                 Regex::IgnoreCase);
        SmallVector<StringRef, 4> parts;
        if (!alone.match(assemblyText(instruction), &parts))
            return None;
        return parts[1].empty() ? 0 : 1;
    }

    Optional<MaskedAccess> maskedAccess(const MachineInstr &instruction) const override
    {
        return findMask(instruction).map([&](const Mask &mask) {
            return MaskedAccess{mask.elements, isFull(mask, instruction)};
        });
    }

    bool addressShowsStorage(const MachineInstr &instruction) const override
    {
        Optional<unsigned> address = findAddress(instruction);
        if (!address)
            return true;
        Register base = instruction.getOperand(*address + Base).getReg();
        return !base || base == names.RSP || base == names.RIP || (base == names.RBP && hasFramePointer) ||
               instruction.getOperand(*address + Segment).getReg() == names.FS;
    }

    Optional<unsigned> sizeOf(const MachineInstr &instruction) const override
    {
        if (instruction.isInlineAsm())
            return assemblyText(instruction).trim().empty() ? Optional(0U) : None;
        if (instruction.getOpcode() == names.Int_MemBarrier)
            return 0;
        // Thread-local accesses have no encoding, but LLVM does not mark them as pseudo.
        constexpr uint64_t encodingForm = 0x7f;
        bool isPseudo = instruction.isPseudo() || !(instruction.getDesc().TSFlags & encodingForm);
        bool expands = isPseudo && !instruction.isCall() && !instruction.isTerminator();
        return expands || names.repeats[instruction.getOpcode()] ? None : Optional(1U);
    }

    bool transfersIndirectly(const MachineInstr &instruction) const override
    {
        if (instruction.isCall())
            return instruction.getNumExplicitOperands() > 0 && instruction.getOperand(0).isReg();
        return instruction.isReturn() || instruction.isIndirectBranch();
    }

    bool usesCounterSegment(const MachineInstr &instruction) const override
    {
        if (instruction.isInlineAsm()) {
            StringRef text = assemblyText(instruction);
            if (text.contains_insensitive("%gs") || text.contains_insensitive("wrgsbase"))
                return true;
        }
        return instruction.getOpcode() == names.WRGSBASE || instruction.getOpcode() == names.WRGSBASE64 ||
               any_of(instruction.operands(), [&](const MachineOperand &operand) {
                   const Function *function = namedFunction(operand);
                   return (operand.isReg() && operand.getReg() == names.GS) ||
                          (function && function->getName() == "arch_prctl");
               });
    }

    MCRegister thirdArgument() const override { return names.scratch64[RDX]; }

    bool fetchesPointer(const MachineInstr &instruction) const override
    {
        return instruction.getOpcode() == names.MOV64rm ||
               (instruction.isIndirectBranch() && instruction.mayLoad());
    }

    MachineOperand &displacement(MachineInstr &load) const override
    {
        return load.getOperand(*findAddress(load) + Displacement);
    }

    AddressFlow addressFlow(const MachineInstr &instruction) const override
    {
        return x86::addressFlow(names, instruction);
    }

    AddressRegisters addressRegistersAt(const MachineBasicBlock &block) const override
    {
        AddressRegisters live =
            names.addressBits[names.RSP] | (hasFramePointer ? names.addressBits[names.RBP] : 0);
        for (const auto &listed : block.liveins())
            live |= names.addressBits[listed.PhysReg];
        return live;
    }

    AddressRegisters lengthArguments() const override
    {
        return addressBit(RDI) | addressBit(RSI) | addressBit(RDX);
    }
    AddressRegisters repeatCount() const override { return addressBit(RCX); }

private:
    AddressRegisters addressBit(Scratch scratch) const { return names.addressBits[names.scratch64[scratch]]; }
    static bool allTaken(Registers live) { return (live & allScratch) == allScratch; }

    const Names &names;
    bool inLibrary;
    bool hasFramePointer;
};

} // namespace

std::unique_ptr<InstructionSet> createInstructionSet(const MachineFunction &function, bool inLibrary)
{
    return std::make_unique<X86InstructionSet>(function, inLibrary);
}

} // namespace dbmbpf::x86
