#include "trace/trace_plan.h"

#include "analysis/calls.h"
#include "layout/trace.h"
#include "plan/counter_pointers.h"
#include "trace/captures.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/GlobalValue.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// A crossing at a loop check comes from the runtime, and so with a sync.
void findAbsoluteBlocks(Graph &graph)
{
    for (Block &block : graph.blocks) {
        block.isAbsolute = any_of(block.edges, [](const Edge &edge) {
            return edge.kind == NOTE_EDGE_CALLED || edge.kind == NOTE_EDGE_RESUME;
        });
    }
    for (const Block &block : graph.blocks) {
        SmallDenseMap<unsigned, unsigned> takers;
        for (const Edge &edge : block.edges) {
            if (edge.hasTarget() &&
                takers.try_emplace(TRACE_TAG_OF_BLOCK(edge.target), edge.target).first->second != edge.target)
                graph.blocks[edge.target].isAbsolute = true;
        }
    }
}

void addCalleeCaptures(const Block &block, SmallVectorImpl<Capture> &captures)
{
    for (const Site &site : block.sites) {
        if (site.onlyIfCalling)
            captures.insert(
                partition_point(captures, [&](const Capture &other) { return other.step <= site.step; }),
                {site.step, TRACE_OTHER_CALLEE, site.onlyIfCalling});
    }
}

// Those that could hold a record's address from one step until before another.
RegisterSet freeBetween(const Block &block, unsigned first, unsigned last, const InstructionSet &instructions)
{
    RegisterSet free = instructions.counterPointerRegisters() & ~block.pointersAtStart & ~block.pointersAtEnd;
    for (unsigned index = first; index < last; index++) {
        const Step &step = block.steps[index];
        free &= ~(step.live | step.pointers | changedBy(*step.instruction, instructions));
    }
    return free & ~(last < block.steps.size() ? block.steps[last].live | block.steps[last].pointers
                                              : block.liveAfter);
}

// One record takes as many captures as it can, since a further one costs as much as a block's.
void groupCaptures(Block &block, ArrayRef<Capture> captures, const InstructionSet &instructions)
{
    block.records.emplace_back();
    for (const Capture &capture : captures) {
        Record *record = &block.records.back();
        bool isLater = capture.step > record->step;
        RegisterSet free =
            isLater && !capture.callee ? freeBetween(block, record->step, capture.step, instructions) : 0;
        if (record->captures.size() == TRACE_MAX_CAPTURES || (isLater && !free)) {
            record = &block.records.emplace_back();
            record->step = capture.step;
        } else if (isLater) {
            record->holders = free;
        }
        record->captures.push_back(capture);
    }
}

bool takesSourceFirst(const Block &block, const Site &site)
{
    const MachineOperand *callee =
        site.onlyIfCalling ? site.onlyIfCalling : calleeOperand(*block.steps[site.step].instruction);
    return callee->isGlobal() && callee->getGlobal()->getName() == "bcopy";
}

void addSites(Block &block)
{
    SmallVector<Site, 4> added;
    if (block.isAbsolute)
        added.push_back({NOTE_SITE_ABSOLUTE, 0});
    for (const Record &record : block.records) {
        if (&record != &block.records.front())
            added.push_back({NOTE_SITE_RECORD, record.step});
        for (const Capture &capture : record.captures) {
            added.push_back({NOTE_SITE_CAPTURE, capture.step});
            added.back().captured = capture.reg + (capture.isNarrow ? TRACE_NARROW : 0);
        }
    }
    for (const Site &site : block.sites) {
        if (site.kind == NOTE_SITE_COPY && takesSourceFirst(block, site))
            added.push_back({NOTE_SITE_SOURCE_FIRST, site.step});
        added.push_back(site);
    }
    llvm::stable_sort(added, [](const Site &a, const Site &b) { return a.step < b.step; });
    block.sites.assign(added.begin(), added.end());
}

} // namespace

void planRecords(Graph &graph, const InstructionSet &instructions, const MachineLoopInfo &loops)
{
    findAbsoluteBlocks(graph);
    auto captures = findCaptures(graph, instructions, loops);
    unsigned count = 0;
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = graph.blocks[index];
        addCalleeCaptures(block, captures[index]);
        groupCaptures(block, captures[index], instructions);
        for (Record &record : block.records) {
            record.number = count++;
            record.tag = &record != &block.records.front() ? TRACE_TAG_FURTHER
                         : block.isAbsolute                ? TRACE_TAG_ABSOLUTE
                                                           : TRACE_TAG_OF_BLOCK(index);
        }
        addSites(block);
    }
}

} // namespace dbmbpf
