#include "trace/tracing.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/MC/MCContext.h>

using namespace llvm;

namespace dbmbpf
{

Graph copyForTracing(Graph &graph)
{
    MCContext &context = graph.blocks.front().machineBlock->getParent()->getContext();
    Graph traced = graph;
    traced.writesRecords = true;
    for (unsigned index = 0; index < graph.blocks.size(); index++) {
        Block &block = traced.blocks[index];
        block.unrollFactor = 1;
        for (MCSymbol **symbol : {&block.twinStart, &block.twinResume, &block.afterHook, &block.chargeEnd})
            *symbol = *symbol ? context.createTempSymbol() : nullptr;
        erase_if(block.sites, [](const Site &site) { return site.kind == NOTE_SITE_PATCH; });
        if (block.chargeEnd) {
            auto &sites = graph.blocks[index - 1].sites;
            Site *own = find_if(sites, [](const Site &site) { return site.kind == NOTE_SITE_CHARGE; });
            Site second = *own;
            second.patch = block.chargeEnd;
            sites.insert(own, second);
        }
    }
    return traced;
}

// A computed goto with a table of its own stays in its body.
static bool isEnteredFromElsewhere(const Block &block)
{
    bool onlyByOwnTable = block.startsMachineBlock && !block.isTranslatedTarget &&
                          block.hook != Hook::Entry && block.hook != Hook::Catch;
    return block.isAbsolute && !onlyByOwnTable;
}

void Tracing::startBlock(const Block &block)
{
    if (other && isEnteredFromElsewhere(block))
        afterCrossingIn(block);
    if (other)
        at.label(block.afterHook);
}

void Tracing::afterCrossingIn(const Block &block)
{
    if (other && !graph.writesRecords)
        emitter.crossIfTracing(at, deferred, other->blocks[graph.indexOf(block)].afterHook);
}

RegisterSet Tracing::beforeStep(const Block &block, unsigned step)
{
    for (const Record &record : graph.writesRecords ? ArrayRef<Record>(block.records) : None) {
        if (record.step == step) {
            MCSymbol *untraced =
                &record == &block.records.front() ? other->blocks[graph.indexOf(block)].afterHook : nullptr;
            holder =
                emitter.startRecord(at, deferred,
                                    {record, other->blocks.front().twinStart, untraced,
                                     step < block.steps.size() ? block.steps[step].instruction : nullptr});
        }
        for (const Capture &capture : record.captures) {
            if (capture.step != step || record.step == step)
                continue;
            emitter.capture(at, record, capture, holder);
            if (&capture == &record.captures.back())
                holder = 0;
        }
    }
    return holder;
}

} // namespace dbmbpf
