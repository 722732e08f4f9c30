// The base is loaded as early as it can be, which takes it out of loops. That wastes little, since few paths
// go far without a counter.
#include "base.h"

#include "rounds.h"

#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// What a call or a pseudo-instruction declares is not trusted: a PLT's resolver, for one, declares nothing.
Registers changedBy(const MachineInstr &instruction, const InstructionSet &instructions)
{
    if (instruction.isCall() || instruction.isInlineAsm() ||
        (instruction.isPseudo() && !instruction.isMetaInstruction()))
        return ~0U;
    Registers changed = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isRegMask())
            return ~0U;
        if (operand.isReg() && operand.isDef())
            changed |= instructions.readBy(operand.getReg());
    }
    return changed;
}

// A crossing at a loop check brings the base along; no other way in from outside does.
bool startsAfresh(const Block &block)
{
    return (block.hook != Hook::None && block.hook != Hook::LoopCheck) ||
           any_of(block.edges, [](const Edge &edge) { return edge.kind == NOTE_EDGE_RESUME; });
}

bool countsAt(const Block &block, unsigned step)
{
    return block.counted && block.counterStep == step;
}

// The machine blocks whose counters should use the base.
using Scope = DenseSet<const MachineBasicBlock *>;

Scope findScope(const Graph &graph, const InstructionSet &instructions, MachineLoopInfo &loops,
                const MachineBlockFrequencyInfo &frequencies)
{
    Scope scope;
    if (instructions.baseShortensCounters()) {
        for (const Block &block : graph.blocks)
            scope.insert(block.parent);
        return scope;
    }
    for (const MachineLoop *loop : loops.getBase().getLoopsInPreorder()) {
        if (loop->isInnermost() && !loop->getHeader()->hasAddressTaken() &&
            hasShortRounds(*loop, loops, frequencies))
            scope.insert(loop->block_begin(), loop->block_end());
    }
    return scope;
}

// The one that the program uses least.
Registers chooseRegister(const Graph &graph, const InstructionSet &instructions, const Scope &scope)
{
    Registers best = 0;
    double leastUse = std::numeric_limits<double>::infinity();
    for (Registers left = instructions.counterBaseRegisters(); left; left &= left - 1) {
        Registers candidate = left & -left;
        double use = 0;
        for (const Block &block : graph.blocks) {
            if (!scope.contains(block.parent))
                continue;
            for (const Step &step : block.steps) {
                if ((step.live & candidate) && !step.instruction->isMetaInstruction())
                    use += block.frequency;
            }
        }
        if (use <= leastUse) {
            best = candidate;
            leastUse = use;
        }
    }
    return best;
}

class Planner
{
public:
    Planner(Graph &graph, const InstructionSet &instructions, const Scope &scope)
        : graph(graph), instructions(instructions), scope(scope), neededAtStart(graph.blocks.size())
    {
    }
    void findNeeds();
    void placeLoads();

private:
    bool loses(const Step &step) const { return changedBy(*step.instruction, instructions) & graph.base; }
    std::vector<bool> needsIn(const Block &block) const;
    void placeLoadsIn(Block &block) const;

    Graph &graph;
    const InstructionSet &instructions;
    const Scope &scope;
    std::vector<bool> neededAtStart; // only within the scope
};

// Before each step, and last at the end: whether some path reaches a counter before it loses the base.
std::vector<bool> Planner::needsIn(const Block &block) const
{
    std::vector<bool> needs(block.steps.size() + 1);
    bool inScope = scope.contains(block.parent);
    needs.back() =
        (inScope && block.counted && block.steps.empty()) || any_of(block.edges, [&](const Edge &edge) {
            return edge.hasTarget() && ((inScope && edge.counted) || neededAtStart[edge.target]);
        });
    for (unsigned step = block.steps.size(); step-- > 0;)
        needs[step] = (inScope && countsAt(block, step)) || (needs[step + 1] && !loses(block.steps[step]));
    return needs;
}

void Planner::findNeeds()
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t index = graph.blocks.size(); index-- > 0;) {
            const Block &block = graph.blocks[index];
            if (!neededAtStart[index] && scope.contains(block.parent) && !startsAfresh(block) &&
                needsIn(block).front())
                neededAtStart[index] = changed = true;
        }
    }
}

void Planner::placeLoadsIn(Block &block) const
{
    std::vector<bool> needs = needsIn(block);
    bool has = block.hasBaseAtStart;
    for (unsigned index = 0; index < block.steps.size(); index++) {
        Step &step = block.steps[index];
        step.loadsBase = !has && needs[index] && !(step.live & graph.base) &&
                         instructions.gateCost(step.live) != 0 && !step.instruction->isMetaInstruction();
        step.hasBase = (has || step.loadsBase) && needs[index];
        has = step.hasBase && !loses(step);
    }
    block.hasBaseAtEnd = has;
}

// Starts from the hope that every block which needs the base gets it, and gives that up edge by edge.
void Planner::placeLoads()
{
    std::vector<Block *> pending;
    for (size_t index = graph.blocks.size(); index-- > 0;) {
        Block &block = graph.blocks[index];
        block.hasBaseAtStart = neededAtStart[index] && !(block.live & graph.base);
        pending.push_back(&block);
    }
    while (!pending.empty()) {
        Block &block = *pending.back();
        pending.pop_back();
        placeLoadsIn(block);
        for (const Edge &edge : block.edges) {
            Block &target = graph.blocks[edge.target];
            if (edge.hasTarget() && !block.hasBaseAtEnd && std::exchange(target.hasBaseAtStart, false))
                pending.push_back(&target);
        }
    }
}

} // namespace

void planCounterBase(Graph &graph, const InstructionSet &instructions, MachineLoopInfo &loops,
                     const MachineBlockFrequencyInfo &frequencies)
{
    Scope scope = findScope(graph, instructions, loops, frequencies);
    if (scope.empty())
        return;
    graph.base = chooseRegister(graph, instructions, scope);
    Planner planner(graph, instructions, scope);
    planner.findNeeds();
    planner.placeLoads();
}

} // namespace dbmbpf
