#include "arch/x86/names.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>

using namespace llvm;

namespace dbmbpf::x86
{

// Stores the number of each wanted name. LLVM's tables of opcodes and registers are only partly sorted by
// name, so this makes one pass over the table and does no binary search.
template <typename NameOf> static void findByName(StringMap<unsigned *> wanted, unsigned count, NameOf nameOf)
{
    for (unsigned number = 0; number < count; number++) {
        if (auto found = wanted.find(nameOf(number)); found != wanted.end()) {
            *found->second = number;
            wanted.erase(found);
        }
    }
    if (!wanted.empty())
        report_fatal_error("dbmbpf: this LLVM does not know " + wanted.begin()->first(), false);
}

#define DBMBPF_X86_WANTED(name) {#name, &names.name},

static void findOpcodes(Names &names, const TargetInstrInfo &info)
{
    findByName({DBMBPF_X86_OPCODES(DBMBPF_X86_WANTED)}, info.getNumOpcodes(),
               [&](unsigned opcode) { return info.getName(opcode); });
    const StringSet<> followed{"MOV64rr",  "MOV32rr",   "MOV64ri", "MOV64ri32", "MOV32ri",  "MOVSX64rr32",
                               "LEA64r",   "LEA64_32r", "ADD64rr", "ADD32rr",   "ADD64ri8", "ADD64ri32",
                               "ADD32ri8", "ADD32ri",   "SUB64rr", "SUB32rr",   "SUB64ri8", "SUB64ri32",
                               "SUB32ri8", "SUB32ri",   "INC64r",  "INC32r",    "DEC64r",   "DEC32r",
                               "SHL64ri",  "SHL32ri"};
    for (unsigned opcode = 0; opcode < info.getNumOpcodes(); opcode++) {
        StringRef name = info.getName(opcode);
        names.isFollowed.push_back(followed.contains(name));
        names.repeats.push_back(name.startswith("REP_MOVS") || name.startswith("REP_STOS"));
    }
    for (auto [flag, name] : info.getSerializableDirectMachineOperandTargetFlags()) {
        if (StringRef(name) == "x86-tpoff")
            names.threadPointerOffsetFlag = flag;
        else if (StringRef(name) == "x86-gotpcrel")
            names.gotEntryFlag = flag;
    }
}

static void findRegisters(Names &names, const TargetRegisterInfo &info)
{
    static constexpr std::array<std::pair<const char *, const char *>, ScratchCount> scratchNames{
        {{"RAX", "EAX"},
         {"RCX", "ECX"},
         {"RDX", "EDX"},
         {"RSI", "ESI"},
         {"RDI", "EDI"},
         {"R8", "R8D"},
         {"R9", "R9D"},
         {"R10", "R10D"},
         {"R11", "R11D"}}};
    unsigned flags = 0;
    StringMap<unsigned *> wanted{DBMBPF_X86_REGISTERS(DBMBPF_X86_WANTED){"EFLAGS", &flags}};
    for (unsigned scratch = 0; scratch < ScratchCount; scratch++) {
        wanted[scratchNames[scratch].first] = &names.scratch64[scratch];
        wanted[scratchNames[scratch].second] = &names.scratch32[scratch];
    }
    findByName(std::move(wanted), info.getNumRegs(), [&](unsigned reg) { return info.getName(reg); });

    names.containing.resize(info.getNumRegs());
    names.replacedBy.resize(info.getNumRegs());
    names.containing[flags] = names.replacedBy[flags] = flagsBit;
    for (unsigned scratch = 0; scratch < ScratchCount; scratch++) {
        for (MCPhysReg part : info.subregs_inclusive(names.scratch64[scratch])) {
            names.scratchParts.push_back(part);
            names.containing[part] = bit(scratch);
        }
        // A write to the lower 32 bits clears the upper ones. A narrower write keeps them.
        names.replacedBy[names.scratch64[scratch]] = names.replacedBy[names.scratch32[scratch]] =
            bit(scratch);
    }
}

static void findAddressRegisters(Names &names, const TargetRegisterInfo &info)
{
    StringMap<unsigned *> wanted;
    for (const char *name : {"RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", "R8", "R9", "R10", "R11",
                             "R12", "R13", "R14", "R15"})
        wanted.try_emplace(name, &names.integer64[wanted.size()]);
    findByName(std::move(wanted), info.getNumRegs(), [&](unsigned reg) { return info.getName(reg); });
    names.integer32 = *find_if(
        info.regclasses(), [&](const auto *kind) { return StringRef(info.getRegClassName(kind)) == "GR32"; });
    names.addressBits.resize(info.getNumRegs());
    for (unsigned number = 0; number < TRACE_REGISTERS; number++) {
        for (MCPhysReg part : info.subregs_inclusive(names.integer64[number]))
            names.addressBits[part] = 1U << number;
    }
}

const Names &Names::get(const MachineFunction &function)
{
    static const Names names = [&] {
        Names found;
        findOpcodes(found, *function.getSubtarget().getInstrInfo());
        findRegisters(found, *function.getSubtarget().getRegisterInfo());
        findAddressRegisters(found, *function.getSubtarget().getRegisterInfo());
        return found;
    }();
    return names;
}

} // namespace dbmbpf::x86
