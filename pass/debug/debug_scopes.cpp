#include "debug/debug_scopes.h"

#include "ir/build_mode.h"
#include "layout/symbols.h"
#include "machine/queries.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace dbmbpf
{

// A copy of the node that lies in the copy of its scope. The scope is operand 1 of a lexical block, and
// operand 0 of any other node.
template <typename Node> Node *TwinScopes::inCopiedScope(const Node &node, unsigned scopeOperand)
{
    if (MDNode *known = copies.lookup(&node))
        return cast<Node>(known);
    TempMDNode copy = static_cast<const MDNode &>(node).clone();
    copy->replaceOperandWith(scopeOperand, copyOf(*cast<DILocalScope>(node.getOperand(scopeOperand))));
    return cast<Node>(copies[&node] = MDNode::replaceWithDistinct(std::move(copy)));
}

// The copy does not describe its calls. They go to twins, where a debugger would expect the dormant bodies.
DISubprogram *TwinScopes::copyOf(DISubprogram &subprogram)
{
    constexpr unsigned retainedNodesOperand = 7;
    if (MDNode *known = copies.lookup(&subprogram))
        return cast<DISubprogram>(known);
    DISubprogram *copy = DISubprogram::getDistinct(
        subprogram.getContext(), subprogram.getScope(), subprogram.getName(), subprogram.getLinkageName(),
        subprogram.getFile(), subprogram.getLine(), subprogram.getType(), subprogram.getScopeLine(),
        subprogram.getContainingType(), subprogram.getVirtualIndex(), subprogram.getThisAdjustment(),
        subprogram.getFlags() & ~DINode::FlagAllCallsDescribed, subprogram.getSPFlags(), subprogram.getUnit(),
        subprogram.getTemplateParams(), subprogram.getDeclaration());
    copies[&subprogram] = copy;
    SmallVector<Metadata *, 8> retained;
    for (const DINode *node : subprogram.getRetainedNodes()) {
        if (isa<DILocalVariable, DILabel>(node))
            retained.push_back(inCopiedScope(*node));
    }
    copy->replaceOperandWith(retainedNodesOperand, MDTuple::get(subprogram.getContext(), retained));
    return copy;
}

DILocalScope *TwinScopes::copyOf(DILocalScope &scope)
{
    // Copy the subprogram first. Copying its variables also copies their scopes, and this may be one.
    DISubprogram *subprogram = copyOf(*scope.getSubprogram());
    return isa<DISubprogram>(scope) ? subprogram : inCopiedScope(scope, 1);
}

// Inlined code keeps its own scope. Only the location of the outermost inlined call moves to the twin.
DILocation *TwinScopes::copyOf(DILocation &location)
{
    if (MDNode *known = copies.lookup(&location))
        return cast<DILocation>(known);
    DILocation *call = location.getInlinedAt() ? copyOf(*location.getInlinedAt()) : nullptr;
    DILocalScope *scope = call ? location.getScope() : copyOf(*location.getScope());
    DILocation *copy = DILocation::getDistinct(location.getContext(), location.getLine(),
                                               location.getColumn(), scope, call, location.isImplicitCode());
    copies[&location] = copy;
    return copy;
}

void TwinScopes::move(MachineInstr &instruction)
{
    DILocation *location = instruction.getDebugLoc();
    if (!location)
        return;
    instruction.setDebugLoc(copyOf(*location));
    if (!instruction.isDebugInstr() || location->getInlinedAt())
        return;
    MachineOperand &named =
        instruction.isDebugLabel() ? instruction.getOperand(0) : instruction.getDebugVariableOp();
    named.setMetadata(inCopiedScope(*named.getMetadata()));
}

DISubprogram *TwinScopes::moveTwin(MachineFunction &function)
{
    DISubprogram *subprogram = copyOf(*function.getFunction().getSubprogram());
    for (MachineBasicBlock &block : function) {
        if (!isInTwin(block))
            continue;
        for (MachineInstr &instruction : block)
            move(instruction);
    }
    // List each stack variable a second time. LLVM skips those whose scope is not in the body that it is
    // describing.
    for (MachineFunction::VariableDbgInfo variable : to_vector(function.getVariableDbgInfo())) {
        if (variable.Var)
            function.setVariableDbgInfo(
                variable.Loc->getInlinedAt() ? variable.Var : inCopiedScope(*variable.Var), variable.Expr,
                variable.Slot, copyOf(*const_cast<DILocation *>(variable.Loc)));
    }
    return subprogram;
}

void TwinScopes::copyDeclarations(Module &module)
{
    DenseSet<const DISubprogram *> twinned;
    for (const Function &function : module) {
        if (!function.isDeclarationForLinker() && buildModeOf(function) != BUILD_NOTES)
            twinned.insert(function.getSubprogram());
    }
    auto isTwinned = [&](const DIScope *scope) {
        const auto *local = dyn_cast_or_null<DILocalScope>(scope);
        return local && twinned.contains(local->getSubprogram());
    };
    auto copyStatic = [&](const DIGlobalVariableExpression &original) {
        return DIGlobalVariableExpression::get(module.getContext(), inCopiedScope(*original.getVariable()),
                                               original.getExpression());
    };

    for (GlobalVariable &global : module.globals()) {
        SmallVector<DIGlobalVariableExpression *, 1> descriptions;
        global.getDebugInfo(descriptions);
        for (const DIGlobalVariableExpression *description : descriptions) {
            if (isTwinned(description->getVariable()->getScope()))
                global.addDebugInfo(copyStatic(*description));
        }
    }
    for (DICompileUnit *unit : module.debug_compile_units()) {
        SmallVector<Metadata *, 0> variables;
        for (DIGlobalVariableExpression *description : unit->getGlobalVariables()) {
            variables.push_back(description);
            if (isTwinned(description->getVariable()->getScope()))
                variables.push_back(copyStatic(*description));
        }
        unit->replaceGlobalVariables(MDTuple::get(module.getContext(), variables));

        SmallVector<Metadata *, 0> imports;
        for (DIImportedEntity *import : unit->getImportedEntities()) {
            imports.push_back(import);
            if (isTwinned(import->getScope()))
                imports.push_back(inCopiedScope(*import));
        }
        unit->replaceImportedEntities(MDTuple::get(module.getContext(), imports));
    }
}

} // namespace dbmbpf
