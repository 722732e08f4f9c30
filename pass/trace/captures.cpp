#include "trace/captures.h"

#include "layout/trace.h"

#include <llvm/CodeGen/MachineLoopInfo.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

using Captures = SmallVector<Capture, 2>;
constexpr AddressRegisters allKnown = (1U << TRACE_REGISTERS) - 1;

// What holds on every way to a place.
struct Facts {
    AddressRegisters known;
    AddressRegisters narrow;
};

class CaptureFinder
{
public:
    CaptureFinder(const Graph &graph, const InstructionSet &instructions);
    void hoistOutOfLoops(const MachineLoopInfo &loops);
    std::vector<Captures> run() const;

private:
    AddressRegisters worthHoisting(const MachineLoop &loop, ArrayRef<unsigned> blocks) const;
    Facts passThrough(unsigned index, Facts facts, Captures &captures) const;

    const Graph &graph;
    const InstructionSet &instructions;
    std::vector<SmallVector<AddressFlow, 6>> flows; // of each step
    std::vector<AddressRegisters> wantedAtEnd;
};

CaptureFinder::CaptureFinder(const Graph &graph, const InstructionSet &instructions)
    : graph(graph), instructions(instructions), wantedAtEnd(graph.blocks.size())
{
    for (const Block &block : graph.blocks) {
        auto &own = flows.emplace_back();
        for (const Step &step : block.steps)
            own.push_back(instructions.addressFlow(*step.instruction));
        for (const Site &site : block.sites) {
            if (site.kind == NOTE_SITE_COPY || site.kind == NOTE_SITE_FILL)
                own[site.step].needs |= instructions.lengthArguments();
            else if (site.kind == NOTE_SITE_REP && block.steps[site.step].instruction->isInlineAsm())
                wantedAtEnd[flows.size() - 1] |= instructions.repeatCount();
        }
    }
}

// Those that the loop's addresses depend on, and that a reader can follow through its iterations.
AddressRegisters CaptureFinder::worthHoisting(const MachineLoop &loop, ArrayRef<unsigned> blocks) const
{
    AddressRegisters followed = allKnown;
    AddressRegisters useful = 0;
    for (bool changed = true; changed;) {
        std::pair before(followed, useful);
        for (unsigned index : blocks) {
            if (graph.blocks[index].isAbsolute)
                return 0;
            for (const AddressFlow &flow : flows[index]) {
                followed &= ~(flow.destroys | (flow.sources & ~followed ? flow.derives : 0));
                useful |= flow.needs | (flow.derives & useful ? flow.sources : 0);
            }
        }
        changed = before != std::pair(followed, useful);
    }
    return followed & useful & instructions.addressRegistersAt(*loop.getHeader());
}

void CaptureFinder::hoistOutOfLoops(const MachineLoopInfo &loops)
{
    DenseMap<const MachineLoop *, SmallVector<unsigned, 8>> blocksIn;
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        for (const MachineLoop *loop = loops.getLoopFor(graph.blocks[index].machineBlock); loop;
             loop = loop->getParentLoop())
            blocksIn[loop].push_back(index);
    }
    DenseMap<const MachineLoop *, AddressRegisters> hoisted;
    for (const auto &[loop, blocks] : blocksIn)
        hoisted[loop] = worthHoisting(*loop, blocks);
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        for (const Edge &edge : graph.blocks[index].edges) {
            const MachineLoop *loop =
                edge.hasTarget() ? loops.getLoopFor(graph.blocks[edge.target].machineBlock) : nullptr;
            if (loop && !loop->contains(graph.blocks[index].machineBlock))
                wantedAtEnd[index] |= hoisted.lookup(loop);
        }
    }
}

// A register is captured as soon as it has its value, so that most captures are at the block's start.
Facts CaptureFinder::passThrough(unsigned index, Facts facts, Captures &captures) const
{
    std::array<unsigned, TRACE_REGISTERS> readyAt{};
    auto need = [&](AddressRegisters needed) {
        for (AddressRegisters missing = needed & ~facts.known; missing; missing &= missing - 1) {
            unsigned reg = countTrailingZeros(missing);
            captures.push_back({readyAt[reg], reg, nullptr, (facts.narrow >> reg & 1) != 0});
        }
        facts.known |= needed;
    };
    captures.clear();
    for (unsigned step = 0; step < flows[index].size(); step++) {
        const AddressFlow &flow = flows[index][step];
        AddressRegisters changed = flow.destroys | flow.derives;
        need(flow.needs);
        facts.known = (facts.known & ~changed) | (flow.sources & ~facts.known ? 0 : flow.derives);
        facts.narrow = (facts.narrow & ~changed) | flow.narrows;
        for (; changed; changed &= changed - 1)
            readyAt[countTrailingZeros(changed)] = step + 1;
    }
    need(wantedAtEnd[index]);
    return facts;
}

// Starts from the hope that all is known, and gives that up edge by edge.
std::vector<Captures> CaptureFinder::run() const
{
    std::vector<Captures> captures(graph.blocks.size());
    std::vector<Facts> before;
    std::vector<unsigned> pending;
    for (const Block &block : graph.blocks) {
        pending.push_back(graph.blocks.size() - 1 - before.size());
        before.push_back(block.isAbsolute ? Facts{0, 0} : Facts{allKnown, allKnown});
    }
    while (!pending.empty()) {
        unsigned index = pending.back();
        pending.pop_back();
        Facts after = passThrough(index, before[index], captures[index]);
        for (const Edge &edge : graph.blocks[index].edges) {
            Facts &next = before[edge.target];
            if (edge.hasTarget() && ((next.known & ~after.known) || (next.narrow & ~after.narrow))) {
                next = {next.known & after.known, next.narrow & after.narrow};
                pending.push_back(edge.target);
            }
        }
    }
    for (Captures &own : captures)
        llvm::stable_sort(own, [](const Capture &a, const Capture &b) { return a.step < b.step; });
    return captures;
}

} // namespace

std::vector<Captures> findCaptures(const Graph &graph, const InstructionSet &instructions,
                                   const MachineLoopInfo &loops)
{
    CaptureFinder finder(graph, instructions);
    finder.hoistOutOfLoops(loops);
    return finder.run();
}

} // namespace dbmbpf
