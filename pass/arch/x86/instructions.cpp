#include "arch/x86/instructions.h"

#include "arch/x86/address.h"
#include "arch/x86/masks.h"
#include "arch/x86/trace_addresses.h"
#include "machine/queries.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>
#include <llvm/Support/Regex.h>

using namespace llvm;

namespace dbmbpf::x86
{
namespace
{

// Rough costs, in counter increments, of a push with its pop and of a pushf with its popf.
constexpr unsigned saveRegisterCost = 3;
constexpr unsigned saveFlagsCost = 25;

class X86InstructionSet : public InstructionSet
{
public:
    X86InstructionSet(const MachineFunction &function, bool inLibrary)
        : names(Names::get(function)), inLibrary(inLibrary),
          hasFramePointer(dbmbpf::hasFramePointer(function))
    {
    }

    RegisterSet containing(MCRegister reg) const override { return names.containing[reg]; }
    RegisterSet replacedBy(MCRegister reg) const override { return names.replacedBy[reg]; }

    // LLVM never keeps the flags across a call, whatever the mask says.
    RegisterSet keptBy(const uint32_t *registerMask) const override
    {
        RegisterSet kept = 0;
        for (MCPhysReg part : names.scratchParts) {
            if (!MachineOperand::clobbersPhysReg(registerMask, part))
                kept |= names.containing[part];
        }
        return kept;
    }

    unsigned counterCost(RegisterSet live) const override
    {
        return 1 + (live & flagsBit ? saveFlagsCost : 0) +
               (inLibrary && hasNoFreeScratch(live) ? saveRegisterCost : 0);
    }

    unsigned gateCost(RegisterSet live) const override
    {
        if (live & flagsBit)
            return 0;
        return 1 + (hasNoFreeScratch(live) ? saveRegisterCost : 0);
    }

    RegisterSet counterPointerRegisters() const override { return allScratch; }
    // In a library the load adds the module's shift, which changes the flags.
    bool canLoadPointer(RegisterSet live) const override { return !inLibrary || !(live & flagsBit); }
    bool pointerShortensCounters() const override { return inLibrary; }

    bool isTargetMark(const MachineInstr &instruction) const override
    {
        return instruction.getOpcode() == names.ENDBR64;
    }

    Optional<unsigned> repeatsAt(const MachineInstr &instruction) const override
    {
        if (!instruction.isInlineAsm())
            return names.repeats[instruction.getOpcode()] ? Optional(0U) : None;
        // Only if the statement is nothing but the string instruction, perhaps after a one-byte cld, is rcx
        // known to hold its count at the statement's start.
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

    bool usesCounterBase(const MachineInstr &instruction) const override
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
    static bool hasNoFreeScratch(RegisterSet live) { return (live & allScratch) == allScratch; }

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
