#include "ir/refusal.h"

#include "arch/arch.h"
#include "ir/build_mode.h"
#include "ir/resolvers.h"
#include "layout/symbols.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/Regex.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace dbmbpf
{

// Whether inline assembly defines a name, which its copy in the twin would define again. Numeric labels,
// labels made unique with %=, and whatever a .ifndef guards may appear twice.
static bool definesSymbol(StringRef assembly)
{
    static const Regex definition(
        R"(^(([A-Za-z_.][A-Za-z0-9_.$]*|"[^"]*")[[:space:]]*:|\.macro|\.equiv|\.comm|\.lcomm))");
    bool guarded = false;
    while (!assembly.empty()) {
        size_t end = assembly.find_first_of("\n;");
        StringRef statement = assembly.take_front(end).trim();
        assembly = assembly.substr(std::min(end, assembly.size() - 1) + 1);
        if (statement.startswith(".ifndef"))
            guarded = true;
        else if (statement.startswith(".endif"))
            guarded = false;
        else if (!guarded && definition.match(statement))
            return true;
    }
    return false;
}

static note_refusal refusalOf(const CallBase &call)
{
    if (isa<CallBrInst>(call))
        return NOTE_REFUSED_ASM_GOTO;
    if (const auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
        return definesSymbol(assembly->getAsmString()) ? NOTE_REFUSED_ASM_SYMBOL : NOTE_COUNTED;
    switch (call.getIntrinsicID()) {
    case Intrinsic::experimental_stackmap:
    case Intrinsic::experimental_patchpoint_void:
    case Intrinsic::experimental_patchpoint_i64:
    case Intrinsic::experimental_gc_statepoint:
    case Intrinsic::xray_customevent:
    case Intrinsic::xray_typedevent:
        return NOTE_REFUSED_PATCHED;
    case Intrinsic::eh_sjlj_setjmp:
    case Intrinsic::eh_sjlj_longjmp:
    case Intrinsic::eh_return_i64:
        return NOTE_REFUSED_CONVENTION;
    default:
        return NOTE_COUNTED;
    }
}

// Whether another tool rewrites the function's code at run time. It would not know of the twin.
static bool isPatched(const Function &function)
{
    auto value = [&](StringRef name) { return function.getFnAttribute(name).getValueAsString(); };
    StringRef entryNops = value("patchable-function-entry");
    return (!entryNops.empty() && entryNops != "0") || !value("patchable-function").empty() ||
           value("fentry-call") == "true" || value("function-instrument") == "xray-always" ||
           !value("xray-instruction-threshold").empty();
}

static bool hasUnusualConvention(const Function &function)
{
    return function.hasFnAttribute("split-stack") || function.hasFnAttribute(Attribute::FnRetThunkExtern) ||
           function.hasFnAttribute(Attribute::SpeculativeLoadHardening) ||
           arch::hasUnusualConvention(function);
}

note_refusal findRefusal(const Function &function, const TargetMachine &machine)
{
    if (function.hasFnAttribute(Attribute::Naked))
        return NOTE_REFUSED_NAKED;
    if (isResolver(function))
        return NOTE_REFUSED_RESOLVER;
    if (machine.getBBSectionsType() != BasicBlockSection::None ||
        machine.Options.EnableMachineFunctionSplitter)
        return NOTE_REFUSED_OWN_SECTIONS;
    if (isPatched(function))
        return NOTE_REFUSED_PATCHED;
    if (hasUnusualConvention(function))
        return NOTE_REFUSED_CONVENTION;
    for (const Instruction &instruction : instructions(function)) {
        if (const auto *call = dyn_cast<CallBase>(&instruction)) {
            if (note_refusal refusal = refusalOf(*call); refusal != NOTE_COUNTED)
                return refusal;
        }
    }
    return buildModeOf(function) == BUILD_NOTES ? NOTE_REFUSED_NOTES_ONLY : NOTE_COUNTED;
}

} // namespace dbmbpf
