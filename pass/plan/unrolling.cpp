#include "plan/unrolling.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

// A thread that is killed in such a loop has had up to this many iterations, less one, counted in advance.
constexpr unsigned mostCopies = 4;
constexpr unsigned mostInstructions = 64; // in all copies together
constexpr uint64_t vectorBytes = 16;

static bool movesVector(const Step &step)
{
    return any_of(step.instruction->memoperands(),
                  [](const MachineMemOperand *access) { return access->getSize() >= vectorBytes; });
}

static bool canBeRepeated(const Step &step)
{
    const MachineInstr &instruction = *step.instruction;
    return !instruction.isCall() && !instruction.isInlineAsm() && !instruction.isPosition() &&
           !instruction.isNotDuplicable();
}

static bool isSingleBlockLoop(const Block &block, unsigned index)
{
    return block.hook == Hook::None && block.edges.size() == 2 && block.edges[0].kind == NOTE_EDGE_TAKEN &&
           block.edges[0].target == index && block.edges[1].kind == NOTE_EDGE_FALL;
}

static bool canBeUnrolled(const Graph &graph, const Block &block, const InstructionSet &instructions)
{
    bool countsBeforeBranch = block.counted && block.counterStep + 1 < block.steps.size();
    if (!countsBeforeBranch || !isSingleBlockLoop(block, graph.indexOf(block)))
        return false;
    bool takesBackCheaply = instructions.counterCost(graph.blocks[block.edges[1].target].live) == 1;
    return takesBackCheaply && all_of(block.steps, canBeRepeated) &&
           block.steps.back().instruction->isConditionalBranch() &&
           none_of(block.sites, [](const Site &site) { return note_site_has_counter(site.kind); });
}

void chooseUnrolling(Graph &graph, const InstructionSet &instructions)
{
    for (Block &block : graph.blocks) {
        if (!canBeUnrolled(graph, block, instructions) || none_of(block.steps, movesVector) ||
            block.machineBlock->getParent()->getFunction().hasOptSize())
            continue;
        block.unrollFactor = std::clamp<unsigned>(mostInstructions / block.size, 1, mostCopies);
        if (block.unrollFactor > 1)
            block.sites.insert(block.sites.begin(), {NOTE_SITE_UNROLLED, 0});
    }
}

} // namespace dbmbpf
