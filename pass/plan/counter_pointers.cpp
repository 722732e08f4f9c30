#include "plan/counter_pointers.h"

#include "analysis/liveness.h"
#include "analysis/short_loops.h"
#include "machine/queries.h"

#include <llvm/CodeGen/MachineLoopInfo.h>

#include <map>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// The machine blocks whose counters are to use the same pointer.
using PointerScope = DenseSet<const MachineBasicBlock *>;

// The operands of these instructions cannot be trusted. A call through the PLT, for one, may run the dynamic
// linker, whatever the callee promises to keep.
bool mayChangeAny(const MachineInstr &instruction)
{
    return instruction.isCall() || instruction.isInlineAsm() ||
           (instruction.isPseudo() && !instruction.isMetaInstruction());
}

// A thread that crosses into the twin at a check loads the pointers on its way. No other way in from outside
// does.
bool isEnteredWithoutPointers(const Block &block)
{
    return (block.hook != Hook::None && block.hook != Hook::Check) || block.findEdge(NOTE_EDGE_RESUME);
}

RegisterSet highestOf(RegisterSet registers)
{
    return registers ? 1U << Log2_32(registers) : 0;
}

// Of the registers that could hold the pointer, the one that is live at the fewest executed instructions.
RegisterSet leastUsed(const Graph &graph, const InstructionSet &instructions)
{
    RegisterSet best = 0;
    double leastUse = std::numeric_limits<double>::infinity();
    for (RegisterSet left = instructions.counterPointerRegisters(); left; left ^= highestOf(left)) {
        double use = 0;
        for (const Block &block : graph.blocks) {
            use += block.frequency * static_cast<double>(count_if(block.steps, [&](const Step &step) {
                       return (step.live & highestOf(left)) && isReal(*step.instruction);
                   }));
        }
        if (use < leastUse) {
            best = highestOf(left);
            leastUse = use;
        }
    }
    return best;
}

// If a pointer shortens counters, the whole function uses the least used register. A short innermost loop
// that does not have that register free takes another that it has.
std::map<RegisterSet, PointerScope> findScopes(const Graph &graph, const InstructionSet &instructions,
                                               const MachineLoopInfo &loops,
                                               const MachineBlockFrequencyInfo &frequencies)
{
    DenseMap<const MachineLoop *, RegisterSet> usedIn;
    for (const Block &block : graph.blocks) {
        RegisterSet &used = usedIn[loops.getLoopFor(block.machineBlock)];
        for (const Step &step : block.steps)
            used |= step.live |
                    (mayChangeAny(*step.instruction) ? 0 : definedBy(*step.instruction, instructions));
    }
    RegisterSet usual = instructions.pointerShortensCounters() ? leastUsed(graph, instructions) : 0;
    DenseMap<const MachineLoop *, RegisterSet> chosen;
    for (auto [loop, used] : usedIn) {
        RegisterSet free = instructions.counterPointerRegisters() & ~used;
        bool needsOwn = loop && free && !(free & usual) && loop->isInnermost() &&
                        !loop->getHeader()->hasAddressTaken() &&
                        hasShortIterations(*loop, loops, frequencies);
        chosen[loop] = needsOwn ? highestOf(free) : usual;
    }
    std::map<RegisterSet, PointerScope> scopes;
    for (const Block &block : graph.blocks) {
        if (RegisterSet pointer = chosen[loops.getLoopFor(block.machineBlock)])
            scopes[pointer].insert(block.machineBlock);
    }
    return scopes;
}

// Plans for one register. A backward analysis finds where the pointer is needed, and a forward one where it
// is held.
class PointerPlanner
{
public:
    PointerPlanner(Graph &graph, const InstructionSet &instructions, RegisterSet pointer,
                   const PointerScope &scope)
        : graph(graph), instructions(instructions), pointer(pointer), scope(scope),
          neededAtStart(graph.blocks.size())
    {
    }
    void findNeeds();
    void placeLoads();

private:
    bool loses(const Step &step) const { return changedBy(*step.instruction, instructions) & pointer; }
    void set(RegisterSet &registers, bool hasPointer) const
    {
        registers = (registers & ~pointer) | (hasPointer ? pointer : 0);
    }
    std::vector<bool> needsIn(const Block &block) const;
    void placeLoadsIn(Block &block) const;

    Graph &graph;
    const InstructionSet &instructions;
    RegisterSet pointer;
    const PointerScope &scope;
    std::vector<bool> neededAtStart; // for each block; false outside the scope
};

// For before each step, and last for the block's end: whether some path from there reaches a counter before
// the register is overwritten.
std::vector<bool> PointerPlanner::needsIn(const Block &block) const
{
    std::vector<bool> needs(block.steps.size() + 1);
    bool inScope = scope.contains(block.machineBlock);
    needs.back() = any_of(block.edges, [&](const Edge &edge) {
        return edge.hasTarget() && ((inScope && edge.counted) || neededAtStart[edge.target]);
    });
    if (inScope && (block.counted || block.charge))
        needs[block.counterStep] = true;
    for (unsigned step = block.steps.size(); step-- > 0;)
        needs[step] = needs[step] || (needs[step + 1] && !loses(block.steps[step]));
    return needs;
}

void PointerPlanner::findNeeds()
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t index = graph.blocks.size(); index-- > 0;) {
            const Block &block = graph.blocks[index];
            if (!neededAtStart[index] && scope.contains(block.machineBlock) &&
                !isEnteredWithoutPointers(block) && needsIn(block).front())
                neededAtStart[index] = changed = true;
        }
    }
}

void PointerPlanner::placeLoadsIn(Block &block) const
{
    std::vector<bool> needs = needsIn(block);
    bool has = block.pointersAtStart & pointer;
    for (unsigned index = 0; index < block.steps.size(); index++) {
        Step &step = block.steps[index];
        bool loads = !has && needs[index] && !(step.live & pointer) &&
                     instructions.canLoadPointer(step.live) && isReal(*step.instruction);
        has = (has || loads) && needs[index];
        set(step.loadedPointers, loads);
        set(step.pointers, has);
        has = has && !loses(step);
    }
    set(block.pointersAtEnd, has);
}

// First assumes that each block which needs the pointer is entered with it. Whenever a predecessor turns out
// not to hold it, the block loads it itself and is planned again.
void PointerPlanner::placeLoads()
{
    std::vector<Block *> pending;
    for (size_t index = graph.blocks.size(); index-- > 0;) {
        Block &block = graph.blocks[index];
        set(block.pointersAtStart, neededAtStart[index] && !(block.live & pointer));
        pending.push_back(&block);
    }
    while (!pending.empty()) {
        Block &block = *pending.back();
        pending.pop_back();
        placeLoadsIn(block);
        for (const Edge &edge : block.edges) {
            Block &target = graph.blocks[edge.target];
            if (edge.hasTarget() && (target.pointersAtStart & ~block.pointersAtEnd & pointer)) {
                set(target.pointersAtStart, false);
                pending.push_back(&target);
            }
        }
    }
}

} // namespace

RegisterSet changedBy(const MachineInstr &instruction, const InstructionSet &instructions)
{
    return mayChangeAny(instruction) ? ~0U : definedBy(instruction, instructions);
}

void planCounterPointers(Graph &graph, const InstructionSet &instructions, const MachineLoopInfo &loops,
                         const MachineBlockFrequencyInfo &frequencies)
{
    for (const auto &[pointer, scope] : findScopes(graph, instructions, loops, frequencies)) {
        PointerPlanner planner(graph, instructions, pointer, scope);
        planner.findNeeds();
        planner.placeLoads();
    }
}

} // namespace dbmbpf
