// A base is loaded as early as it can be, which takes it out of loops. That wastes little, since few paths go
// far without a counter.
#include "base.h"

#include "rounds.h"

#include <llvm/CodeGen/MachineLoopInfo.h>

#include <map>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// The machine blocks whose counters are to use one register.
using Scope = DenseSet<const MachineBasicBlock *>;

// What these declare is not trusted: a PLT's resolver, for one, declares nothing.
bool changesAll(const MachineInstr &instruction)
{
    return instruction.isCall() || instruction.isInlineAsm() ||
           (instruction.isPseudo() && !instruction.isMetaInstruction());
}

Registers definedBy(const MachineInstr &instruction, const InstructionSet &instructions)
{
    Registers defined = 0;
    for (const MachineOperand &operand : instruction.operands()) {
        if (operand.isReg() && operand.isDef())
            defined |= instructions.readBy(operand.getReg());
    }
    return defined;
}

// A crossing at a loop check brings the bases along; no other way in from outside does.
bool startsAfresh(const Block &block)
{
    return (block.hook != Hook::None && block.hook != Hook::LoopCheck) ||
           any_of(block.edges, [](const Edge &edge) { return edge.kind == NOTE_EDGE_RESUME; });
}

Registers lastOf(Registers registers)
{
    return registers ? 1U << Log2_32(registers) : 0;
}

Registers leastUsed(const Graph &graph, const InstructionSet &instructions)
{
    Registers best = 0;
    double leastUse = std::numeric_limits<double>::infinity();
    for (Registers left = instructions.counterBaseRegisters(); left; left ^= lastOf(left)) {
        double use = 0;
        for (const Block &block : graph.blocks) {
            use += block.frequency * static_cast<double>(count_if(block.steps, [&](const Step &step) {
                       return (step.live & lastOf(left)) && !step.instruction->isMetaInstruction();
                   }));
        }
        if (use < leastUse) {
            best = lastOf(left);
            leastUse = use;
        }
    }
    return best;
}

std::map<Registers, Scope> findScopes(const Graph &graph, const InstructionSet &instructions,
                                      const MachineLoopInfo &loops,
                                      const MachineBlockFrequencyInfo &frequencies)
{
    DenseMap<const MachineLoop *, Registers> usedIn;
    for (const Block &block : graph.blocks) {
        Registers &used = usedIn[loops.getLoopFor(block.parent)];
        for (const Step &step : block.steps)
            used |=
                step.live | (changesAll(*step.instruction) ? 0 : definedBy(*step.instruction, instructions));
    }
    Registers usual = instructions.baseShortensCounters() ? leastUsed(graph, instructions) : 0;
    DenseMap<const MachineLoop *, Registers> chosen;
    for (auto [loop, used] : usedIn) {
        Registers free = instructions.counterBaseRegisters() & ~used;
        bool needsOwn = loop && free && !(free & usual) && loop->isInnermost() &&
                        !loop->getHeader()->hasAddressTaken() && hasShortRounds(*loop, loops, frequencies);
        chosen[loop] = needsOwn ? lastOf(free) : usual;
    }
    std::map<Registers, Scope> scopes;
    for (const Block &block : graph.blocks) {
        if (Registers base = chosen[loops.getLoopFor(block.parent)])
            scopes[base].insert(block.parent);
    }
    return scopes;
}

class Planner
{
public:
    Planner(Graph &graph, const InstructionSet &instructions, Registers base, const Scope &scope)
        : graph(graph), instructions(instructions), base(base), scope(scope),
          neededAtStart(graph.blocks.size())
    {
    }
    void findNeeds();
    void placeLoads();

private:
    bool loses(const Step &step) const { return changedBy(*step.instruction, instructions) & base; }
    void set(Registers &registers, bool hasBase) const
    {
        registers = (registers & ~base) | (hasBase ? base : 0);
    }
    std::vector<bool> needsIn(const Block &block) const;
    void placeLoadsIn(Block &block) const;

    Graph &graph;
    const InstructionSet &instructions;
    Registers base;
    const Scope &scope;
    std::vector<bool> neededAtStart; // only within the scope
};

// Before each step, and last at the end: whether some path reaches a counter before it loses the base.
std::vector<bool> Planner::needsIn(const Block &block) const
{
    std::vector<bool> needs(block.steps.size() + 1);
    bool inScope = scope.contains(block.parent);
    needs.back() = any_of(block.edges, [&](const Edge &edge) {
        return edge.hasTarget() && ((inScope && edge.counted) || neededAtStart[edge.target]);
    });
    if (inScope && (block.counted || block.charge))
        needs[block.counterStep] = true;
    for (unsigned step = block.steps.size(); step-- > 0;)
        needs[step] = needs[step] || (needs[step + 1] && !loses(block.steps[step]));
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
    bool has = block.basesAtStart & base;
    for (unsigned index = 0; index < block.steps.size(); index++) {
        Step &step = block.steps[index];
        bool loads = !has && needs[index] && !(step.live & base) && instructions.canLoadBase(step.live) &&
                     !step.instruction->isMetaInstruction();
        has = (has || loads) && needs[index];
        set(step.loadedBases, loads);
        set(step.bases, has);
        has = has && !loses(step);
    }
    set(block.basesAtEnd, has);
}

// Starts from the hope that every block which needs the base gets it, and gives that up edge by edge.
void Planner::placeLoads()
{
    std::vector<Block *> pending;
    for (size_t index = graph.blocks.size(); index-- > 0;) {
        Block &block = graph.blocks[index];
        set(block.basesAtStart, neededAtStart[index] && !(block.live & base));
        pending.push_back(&block);
    }
    while (!pending.empty()) {
        Block &block = *pending.back();
        pending.pop_back();
        placeLoadsIn(block);
        for (const Edge &edge : block.edges) {
            Block &target = graph.blocks[edge.target];
            if (edge.hasTarget() && (target.basesAtStart & ~block.basesAtEnd & base)) {
                set(target.basesAtStart, false);
                pending.push_back(&target);
            }
        }
    }
}

} // namespace

Registers changedBy(const MachineInstr &instruction, const InstructionSet &instructions)
{
    return changesAll(instruction) ? ~0U : definedBy(instruction, instructions);
}

void planCounterBases(Graph &graph, const InstructionSet &instructions, const MachineLoopInfo &loops,
                      const MachineBlockFrequencyInfo &frequencies)
{
    for (const auto &[base, scope] : findScopes(graph, instructions, loops, frequencies)) {
        Planner planner(graph, instructions, base, scope);
        planner.findNeeds();
        planner.placeLoads();
    }
}

} // namespace dbmbpf
