#include "graph/sites.h"

#include "analysis/calls.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/PseudoSourceValue.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCContext.h>

#include <map>

using namespace llvm;

namespace dbmbpf
{

static Optional<note_site_kind> storageOf(const Value &object)
{
    const auto *argument = dyn_cast<Argument>(&object);
    if (isa<AllocaInst>(object) || (argument && argument->hasByValAttr()))
        return NOTE_SITE_STACK;
    return isa<GlobalValue>(object) ? Optional(NOTE_SITE_GLOBAL) : None;
}

// NOTE_SITE_STACK or NOTE_SITE_GLOBAL, if all objects that the access may go to are of that kind.
static Optional<note_site_kind> storageOf(const MachineMemOperand &access)
{
    if (const PseudoSourceValue *pseudo = access.getPseudoValue())
        return pseudo->isStack() || isa<FixedStackPseudoSourceValue>(pseudo) ? NOTE_SITE_STACK
                                                                             : NOTE_SITE_GLOBAL;
    if (!access.getValue())
        return None;
    SmallVector<const Value *, 4> objects;
    getUnderlyingObjects(access.getValue(), objects);
    if (objects.empty())
        return None;
    Optional<note_site_kind> storage = storageOf(*objects.front());
    return all_of(objects, [&](const Value *object) { return storageOf(*object) == storage; }) ? storage
                                                                                               : None;
}

static StringRef nameOf(const MachineOperand &operand)
{
    if (operand.isGlobal())
        return operand.getGlobal()->getName();
    return operand.isSymbol() ? operand.getSymbolName() : operand.getMCSymbol()->getName();
}

// Whether the operand names a *length function*: one that copies or fills as many bytes as its third argument
// says.
static Optional<note_site_kind> lengthKindOf(const MachineOperand &operand, const Module &module)
{
    StringRef name = nameOf(operand);
    auto kind = StringSwitch<Optional<note_site_kind>>(name)
                    .Cases("memcpy", "memmove", "mempcpy", "bcopy", NOTE_SITE_COPY)
                    .Cases("__memcpy_chk", "__memmove_chk", "__mempcpy_chk", NOTE_SITE_COPY)
                    .Cases("__asan_memcpy", "__asan_memmove", NOTE_SITE_COPY)
                    .Cases("memset", "__memset_chk", "__asan_memset", NOTE_SITE_FILL)
                    .Default(None);
    // If the program has its own version, that has a twin, which counts what it moves.
    const Function *own = kind ? module.getFunction(name) : nullptr;
    return own && !own->isDeclarationForLinker() ? None : kind;
}

using LengthFunctions = std::map<StringRef, std::pair<note_site_kind, const MachineOperand *>>;

// The length functions whose address the code loads. With -fno-plt, it does that once for several calls, so
// any call through a register may go to one of them.
static LengthFunctions lengthFunctionsInRegisters(const MachineFunction &function)
{
    LengthFunctions found;
    for (const MachineBasicBlock &block : function) {
        for (const MachineInstr &instruction : block) {
            const MachineOperand *named =
                instruction.isCall() || instruction.isInlineAsm() ? nullptr : calleeOperand(instruction);
            if (auto kind = named ? lengthKindOf(*named, *function.getFunction().getParent()) : None)
                found[nameOf(*named)] = {*kind, named};
        }
    }
    return found;
}

static void addCallSites(Block &block, unsigned step, const LengthFunctions &inRegisters)
{
    const MachineInstr &call = *block.steps[step].instruction;
    if (const MachineOperand *callee = calleeOperand(call)) {
        if (auto kind = lengthKindOf(*callee, *call.getMF()->getFunction().getParent()))
            block.sites.push_back({*kind, step});
    } else if (call.getOperand(0).isReg()) {
        for (const auto &[name, function] : inRegisters)
            block.sites.push_back({function.first, step, 0, function.second});
    }
}

static Site targetSite(unsigned step, MCContext &context)
{
    Site site{NOTE_SITE_PATCH, step};
    site.patch = context.createTempSymbol();
    site.caller = context.createTempSymbol();
    return site;
}

void findSites(Graph &graph, const InstructionSet &instructions, bool hasTwin)
{
    const MachineFunction &function = *graph.blocks.front().machineBlock->getParent();
    MCContext &context = function.getContext();
    LengthFunctions inRegisters = lengthFunctionsInRegisters(function);
    for (Block &block : graph.blocks) {
        if (block.isBeforeGate && block.size > 0)
            block.sites.push_back({NOTE_SITE_BEFORE_GATE, 0});
        for (unsigned step = 0; step < block.steps.size(); step++) {
            const MachineInstr &instruction = *block.steps[step].instruction;
            if (Optional<unsigned> offset = hasTwin ? instructions.repeatsAt(instruction) : None) {
                block.sites.push_back({NOTE_SITE_REP, step, *offset});
                continue;
            }
            if (hasTwin && instruction.isCall())
                addCallSites(block, step, inRegisters);
            if (hasTwin && instructions.transfersIndirectly(instruction))
                block.sites.push_back(targetSite(step, context));
            if (!instruction.memoperands_empty() && !instructions.addressShowsStorage(instruction)) {
                if (auto storage = storageOf(*instruction.memoperands().front()))
                    block.sites.push_back({*storage, step});
            }
            if (auto masked = instructions.maskedAccess(instruction); masked && (hasTwin || masked->isFull)) {
                block.sites.push_back({masked->isFull ? NOTE_SITE_FULL_MASK : NOTE_SITE_MASK, step});
                block.sites.back().elements = masked->elements;
            }
        }
    }
}

} // namespace dbmbpf
