// The functions of namespace `arch` for x86-64 Linux.
#include "arch/arch.h"

#include "arch/x86/control.h"
#include "arch/x86/counters.h"
#include "arch/x86/instructions.h"
#include "arch/x86/trace.h"
#include "arch/x86/translated_jumps.h"

#include <llvm/IR/Function.h>
#include <llvm/Support/Regex.h>
#include <llvm/Target/TargetMachine.h>

#include <sys/syscall.h>

using namespace llvm;

namespace dbmbpf::arch
{

Arch forFunction(MachineFunction &function, bool inLibrary)
{
    return {x86::createInstructionSet(function, inLibrary),
            std::make_unique<x86::X86ControlEmitter>(function, inLibrary),
            std::make_unique<x86::X86CounterEmitter>(function, inLibrary),
            std::make_unique<x86::X86TranslatedJumpEmitter>(function, inLibrary),
            std::make_unique<x86::X86TraceEmitter>(function, inLibrary)};
}

const char *findObstacle(const TargetMachine &machine)
{
    const Triple &triple = machine.getTargetTriple();
    if (triple.getArch() != Triple::x86_64 || !triple.isOSLinux() || triple.isX32())
        return "only x86-64 Linux is supported";
    if (machine.getCodeModel() != CodeModel::Small && machine.getCodeModel() != CodeModel::Medium)
        return "only the small and medium code models are supported";
    return nullptr;
}

// Interrupt handlers, and hardening against load value injection.
bool hasUnusualConvention(const Function &function)
{
    return function.getCallingConv() == CallingConv::X86_INTR ||
           function.getFnAttribute("target-features").getValueAsString().contains("+lvi-");
}

// These are retpolines.
bool isIndirectCallThunk(StringRef symbol)
{
    return symbol.startswith("__llvm_retpoline_") || symbol.startswith("__x86_indirect_thunk_");
}

bool isFeatureProbe(StringRef symbol)
{
    return symbol == "__cpu_indicator_init";
}

bool isForkSystemCall(uint64_t number)
{
    return number == SYS_fork || number == SYS_clone || number == SYS_clone3;
}

StringRef flagsClobber()
{
    return "~{flags}";
}

bool startsWithSystemCall(StringRef assembly)
{
    return assembly.ltrim().startswith_insensitive("syscall");
}

bool mayLeaveThrough(StringRef assembly)
{
    static const Regex leaves(
        "(^|[^[:alnum:]_])(syscall|sysenter|int3?|callq?|ud2|hlt|retq?)([^[:alnum:]_]|$)", Regex::IgnoreCase);
    return leaves.match(assembly);
}

} // namespace dbmbpf::arch
