#include "trace/clock.h"

#include "plan/counter_placement.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Where the tree would lead further, a block is charged though it has no counter.
constexpr int mostAhead = 256;

struct Neighbour {
    unsigned vertex;
    int further;
};
using Tree = std::vector<SmallVector<Neighbour, 2>>;

Tree findTree(const Graph &graph)
{
    Tree tree(entryVertex(graph.blocks.size()));
    auto join = [&](unsigned from, unsigned to, int size) {
        tree[from].push_back({to, size});
        tree[to].push_back({from, -size});
    };
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        const Block &block = graph.blocks[index];
        if (!block.counted)
            join(entryVertex(index), exitVertex(index), static_cast<int>(block.size));
        for (const Edge &edge : block.edges) {
            auto [from, to] = endsOf(edge, index);
            if (!edge.counted)
                join(from, to, 0);
        }
    }
    return tree;
}

std::vector<int> findAhead(const Tree &tree)
{
    std::vector<int> ahead(tree.size());
    std::vector<bool> reached(tree.size());
    std::vector<unsigned> pending;
    for (unsigned root = outsideVertex; root < tree.size(); root++) {
        if (!reached[root])
            pending.push_back(root);
        while (!pending.empty()) {
            unsigned vertex = pending.back();
            pending.pop_back();
            reached[vertex] = true;
            for (auto [next, further] : tree[vertex]) {
                if (reached[next])
                    continue;
                ahead[next] = std::abs(ahead[vertex] + further) <= mostAhead ? ahead[vertex] + further : 0;
                pending.push_back(next);
            }
        }
    }
    return ahead;
}

MCSymbol *askDriverToCharge(Block &uncertain)
{
    auto step = find_if(reverse(uncertain.steps),
                        [](const Step &other) { return !other.instruction->isMetaInstruction(); });
    Site site{NOTE_SITE_CHARGE, static_cast<unsigned>(&*step - uncertain.steps.data())};
    site.patch = uncertain.machineBlock->getParent()->getContext().createTempSymbol();
    uncertain.sites.push_back(site);
    return site.patch;
}

} // namespace

void planCharges(Graph &graph)
{
    std::vector<int> ahead = findAhead(findTree(graph));
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = graph.blocks[index];
        block.ahead = ahead[entryVertex(index)];
        int charge = block.ahead + static_cast<int>(block.size) - ahead[exitVertex(index)];
        if (charge != 0 || block.followsUncertain)
            block.charge = charge;
        if (block.followsUncertain)
            block.chargeEnd = askDriverToCharge(graph.blocks[index - 1]);
        for (Edge &edge : block.edges) {
            auto [from, to] = endsOf(edge, index);
            edge.charge = ahead[from] - ahead[to];
        }
    }
}

} // namespace dbmbpf
