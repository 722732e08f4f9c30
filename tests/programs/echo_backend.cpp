// Prints all that it is given, with tabs between. Its argument names a callback that is to fail.
#include <dbmbpf_backend.h>

#include <iostream>
#include <string>

namespace
{

std::string failing;

template <typename... Fields> const char *echo(const char *callback, Fields... fields)
{
    std::cout << callback;
    ((std::cout << '\t' << fields), ...);
    std::cout << '\n' << std::flush;
    return failing == callback ? "as asked" : nullptr;
}

uint64_t weigh(const dbmbpf_code *code)
{
    uint64_t instructions = 0;

    for (size_t i = 0; i < code->instruction_count; i++)
        instructions += code->instructions[i]->kind != DBMBPF_NOP;
    return instructions;
}

const char *on_region(void *, const dbmbpf_region *region)
{
    if (!region->counts)
        return nullptr;
    return echo("region", region->name, region->entries, region->counts->instructions,
                region->self_counts->instructions, region->counts->bytes, region->exact);
}

const char *on_block(void *, const dbmbpf_block *block)
{
    return echo("block", block->region, block->code->function, block->executions * weigh(block->code),
                block->nested_executions * weigh(block->code), block->counts->instructions);
}

const char *on_interval(void *, const dbmbpf_interval *interval)
{
    uint64_t instructions = 0;

    for (size_t i = 0; i < interval->visit_count; i++)
        instructions += interval->visits[i]->executions * weigh(interval->visits[i]->code);
    return echo("interval", interval->counts->instructions, instructions);
}

} // namespace

DBMBPF_BACKEND(backend)
{
    failing = backend->argument ? backend->argument : "";
    backend->region = on_region;
    backend->block = on_block;
    backend->interval = on_interval;
    backend->shutdown = [](void *) { return echo("shutdown"); };
    return echo("start", backend->recording);
}
