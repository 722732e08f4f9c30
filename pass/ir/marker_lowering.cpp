#include "ir/marker_lowering.h"

#include "arch/arch.h"
#include "ir/marker.h"
#include "ir/marker_paths.h"
#include "layout/region.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/Regex.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>

using namespace llvm;

namespace dbmbpf
{
namespace
{

using Markers = MapVector<Instruction *, Marker>;

void diagnose(const Instruction &marker, DiagnosticSeverity severity, const Twine &message)
{
    marker.getContext().diagnose(DiagnosticInfoInlineAsm(marker, "dbmbpf: " + message, severity));
}

// The macros of dbmbpf.h call dbmbpf_mark_...(region, file, line).
Marker readHeaderMarker(const CallInst &call, bool begins)
{
    StringRef region;
    StringRef file;
    if (!getConstantStringInfo(call.getArgOperand(0), region))
        region = REGION_NAMED_AT_RUN_TIME;
    getConstantStringInfo(call.getArgOperand(1), file);
    const auto *line = dyn_cast<ConstantInt>(call.getArgOperand(2));
    if (begins && (region.empty() || region.size() > REGION_NAME_MAX))
        diagnose(call, DS_Error, "a region's name must have 1 to " + Twine(REGION_NAME_MAX) + " bytes");
    return {begins, region.str(), file.str(), line ? static_cast<unsigned>(line->getZExtValue()) : 0};
}

// ZRay's markers are inline assembly comments. The region's number is in the text, or is an operand.
Optional<Marker> readZrayMarker(const CallInst &call)
{
    static const Regex pattern(
        R"(^[[:space:]]*#[ 	]*ZRAY_ROI_(BEGIN|END)[ 	]+([^[:space:]]+)[[:space:]]*$)");
    StringRef text = cast<InlineAsm>(call.getCalledOperand())->getAsmString();
    SmallVector<StringRef, 3> parts;
    if (!text.contains("ZRAY_ROI_"))
        return None;
    if (!pattern.match(text, &parts) || !call.getType()->isVoidTy()) {
        diagnose(call, DS_Warning, "not a marker: write \"#ZRAY_ROI_BEGIN n\" or \"#ZRAY_ROI_END n\" alone");
        return None;
    }
    Marker marker{parts[1] == "BEGIN", parts[2].str(), call.getModule()->getSourceFileName()};
    if (call.arg_size() == 1 && parts[2].startswith("$")) {
        if (const auto *number = dyn_cast<ConstantInt>(call.getArgOperand(0)))
            marker.region = std::to_string(number->getSExtValue());
    }
    if (const DILocation *location = call.getDebugLoc()) {
        marker.file = location->getFilename().str();
        marker.line = location->getLine();
    }
    return marker;
}

// DBMBPF_SCOPE declares a variable that is initialized by the BEGIN and has the END as its cleanup function.
// Given the END, this returns the BEGIN.
const CallInst *scopeBegin(const CallInst &cleanup)
{
    for (const User *user : cleanup.getArgOperand(0)->users()) {
        if (const auto *store = dyn_cast<StoreInst>(user); store && isa<CallInst>(store->getValueOperand()))
            return cast<CallInst>(store->getValueOperand());
    }
    return nullptr;
}

// For a marker of a DBMBPF_SCOPE, that scope's BEGIN; otherwise null.
const CallInst *scopeOf(const CallInst &marker)
{
    StringRef callee = marker.getCalledOperand()->getName();
    return callee == "dbmbpf_mark_scope"       ? &marker
           : callee == "dbmbpf_mark_scope_end" ? scopeBegin(marker)
                                               : nullptr;
}

Optional<Marker> readMarker(const CallInst &call)
{
    if (call.isInlineAsm())
        return readZrayMarker(call);
    StringRef callee = call.getCalledOperand()->getName();
    if (!callee.consume_front("dbmbpf_mark_"))
        return None;
    if (callee == "begin" || callee == "scope" || callee == "end")
        return readHeaderMarker(call, callee != "end");
    if (const CallInst *begin = callee == "scope_end" ? scopeBegin(call) : nullptr)
        return readHeaderMarker(*begin, false);
    return None;
}

Markers findMarkers(Function &function)
{
    Markers markers;
    for (Instruction &instruction : instructions(function)) {
        if (const auto *call = dyn_cast<CallInst>(&instruction)) {
            if (Optional<Marker> marker = readMarker(*call))
                markers[&instruction] = std::move(*marker);
        }
    }
    return markers;
}

// Inserts `count` copies of the marker. `name` is for a region that is named at run time.
void insertLowered(const Marker &marker, Instruction *before, size_t count = 1, Value *name = nullptr)
{
    IRBuilder<> builder(before);
    auto *type =
        FunctionType::get(builder.getVoidTy(), name ? ArrayRef<Type *>(name->getType()) : None, false);
    // The memory clobber keeps accesses on their side of the marker. The runtime answers in the flags.
    std::string constraints = ((name ? "r,~{memory}," : "~{memory},") + arch::flagsClobber()).str();
    InlineAsm *statement = InlineAsm::get(type, marker.toAssembly(), constraints, /*hasSideEffects=*/true);
    for (size_t i = 0; i < count; i++)
        builder.CreateCall(statement, name ? ArrayRef<Value *>(name) : None)->setDoesNotThrow();
}

// Functions with different personality routines cannot be inlined into each other, so use that of C++ if the
// module already does.
Constant *cleanupPersonality(Module &module)
{
    if (Function *cxx = module.getFunction("__gxx_personality_v0"))
        return cxx;
    auto *type = FunctionType::get(Type::getInt32Ty(module.getContext()), true);
    return cast<Constant>(module.getOrInsertFunction("__gcc_personality_v0", type).getCallee());
}

// Adds a landing pad that only passes the exception on, and returns its `resume` instruction.
Instruction *addCleanupPad(Function &function)
{
    if (!function.hasPersonalityFn())
        function.setPersonalityFn(cleanupPersonality(*function.getParent()));
    IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function));
    LandingPadInst *pad =
        builder.CreateLandingPad(StructType::get(builder.getInt8PtrTy(), builder.getInt32Ty()), 0);
    pad->setCleanup(true);
    return builder.CreateResume(pad);
}

// Adds the copies of `end` that one region lacks, and warns where the user's markers do not pair up.
void closeOnEveryPath(Function &function, const Marker &end, const RegionMarkers &markers)
{
    RegionPaths paths = followRegion(function, markers);
    for (Instruction *begin : paths.beginsWithoutEnd)
        diagnose(*begin, DS_Warning,
                 "a path from this BEGIN of \"" + end.region +
                     "\" has no END; there the region ends when the function returns or begins it again");
    for (Instruction *begin : paths.beginsCutBySuspension)
        diagnose(*begin, DS_Warning,
                 "the region \"" + end.region + "\" ends where its coroutine first suspends");
    for (Instruction *unmatched : paths.endsWithoutBegin)
        diagnose(*unmatched, DS_Warning,
                 "no BEGIN of \"" + end.region + "\" in this function leads to this END, which does nothing");

    for (auto [before, count] : paths.endsBefore)
        insertLowered(end, before, count);
    for (Instruction *pad : paths.landingPads)
        cast<LandingPadInst>(pad)->setCleanup(true);

    // Calls outside the region may share a landing pad with these, so split the pad before adding ENDs to it.
    MapVector<std::pair<BasicBlock *, size_t>, SmallVector<BasicBlock *, 4>> unwinding;
    for (auto [invoke, count] : paths.endsOnUnwind)
        unwinding[{invoke->getUnwindDest(), count}].push_back(invoke->getParent());
    for (auto &[key, callers] : unwinding) {
        SmallVector<BasicBlock *, 2> split;
        SplitLandingPadPredecessors(cast<InvokeInst>(callers.front()->getTerminator())->getUnwindDest(),
                                    callers, "", "", split);
        insertLowered(end, split.front()->getTerminator(), key.second);
    }

    // Calls that had no landing pad get one. There is one pad for each number of ENDs.
    std::map<size_t, BasicBlock *> pads;
    for (auto [call, count] : paths.endsOnThrow) {
        BasicBlock *&pad = pads[count];
        if (!pad) {
            Instruction *resume = addCleanupPad(function);
            insertLowered(end, resume, count);
            pad = resume->getParent();
        }
        changeToInvokeAndSplitBasicBlock(call, pad);
    }
}

void removeOriginal(Instruction *marker)
{
    // The result of a scope's BEGIN is stored in a variable that nothing else needs.
    while (!marker->use_empty())
        cast<Instruction>(marker->user_back())->eraseFromParent();
    marker->eraseFromParent();
}

} // namespace

bool lowerMarkers(Function &function)
{
    Markers markers = findMarkers(function);
    if (markers.empty())
        return false;
    uint64_t owner = makeMarkerOwner(function);

    // A scope's markers pair only with each other, whatever else has its name.
    MapVector<std::pair<StringRef, const CallInst *>, RegionMarkers> regions;
    for (auto &[instruction, marker] : markers) {
        marker.owner = owner;
        regions[{marker.region, scopeOf(*cast<CallInst>(instruction))}][instruction] = marker.begins;
    }
    // Inner regions come later in the source, and must end first.
    for (auto &[key, ofRegion] : reverse(regions))
        closeOnEveryPath(function, {false, key.first.str(), "", 0, owner}, ofRegion);

    for (auto &[instruction, marker] : markers) {
        bool passesName = marker.begins && marker.isNamedAtRunTime();
        insertLowered(marker, instruction, 1, passesName ? instruction->getOperand(0) : nullptr);
        removeOriginal(instruction);
    }
    return true;
}

} // namespace dbmbpf
