#include "unrolling.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

// A thread that is killed in such a loop has up to this many rounds, less one, counted in advance.
constexpr unsigned mostRounds = 4;
constexpr unsigned mostInstructions = 64;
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

static bool isOwnLoop(const Block &block, unsigned index)
{
    return block.hook == Hook::None && block.edges.size() == 2 && block.edges[0].kind == NOTE_EDGE_TAKEN &&
           block.edges[0].target == index && block.edges[1].kind == NOTE_EDGE_FALL;
}

void chooseUnrolling(Graph &graph, const InstructionSet &instructions)
{
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = graph.blocks[index];
        if (!block.counted || block.counterStep + 1 >= block.steps.size() || !isOwnLoop(block, index) ||
            none_of(block.steps, movesVector) || !all_of(block.steps, canBeRepeated) ||
            !block.steps.back().instruction->isConditionalBranch() ||
            any_of(block.sites, [](const Site &site) { return note_site_has_slot(site.kind); }) ||
            instructions.counterCost(graph.blocks[block.edges[1].target].live) > 1 ||
            block.parent->getParent()->getFunction().hasOptSize())
            continue;
        block.rounds = std::clamp<unsigned>(mostInstructions / block.size, 1, mostRounds);
        if (block.rounds > 1)
            block.sites.insert(block.sites.begin(), {NOTE_SITE_UNROLLED, 0});
    }
}

} // namespace dbmbpf
