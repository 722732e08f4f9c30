#include <dbmbpf_backend.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_OPERATORS 4096

static struct tally {
    const char *op;
    uint64_t by_inputs[3];
} tallies[MAX_OPERATORS];
static uint64_t total;

static struct tally *tally_of(const char *op)
{
    struct tally *tally = tallies;

    while (tally->op && tally->op != op) /* equal names are one pointer */
        tally++;
    tally->op = op;
    return tally;
}

static const char *count_block(void *region, const struct dbmbpf_block *block)
{
    if (region && strcmp(region, block->region) != 0)
        return NULL;
    for (size_t i = 0; i < block->code->instruction_count; i++) {
        const struct dbmbpf_instruction *instruction = block->code->instructions[i];

        if (instruction->is_operation)
            total += block->executions;
        if (instruction->inputs == 1 || instruction->inputs == 2)
            tally_of(instruction->op)->by_inputs[instruction->inputs] += block->executions;
    }
    return NULL;
}

static const char *print_counts(void *region)
{
    if (region && total == 0)
        return "no operations ran in that region";
    printf("total operations: %" PRIu64 "\n", total);
    for (int inputs = 1; inputs <= 2; inputs++) {
        for (const struct tally *tally = tallies; tally->op; tally++) {
            if (tally->by_inputs[inputs])
                printf("%s %s: %" PRIu64 "\n", inputs == 1 ? "unary" : "binary", tally->op,
                       tally->by_inputs[inputs]);
        }
    }
    return NULL;
}

DBMBPF_BACKEND(backend)
{
    backend->data = (void *)backend->argument;
    backend->block = count_block;
    backend->shutdown = print_counts;
    return NULL;
}
