/*
 * The targets of indirect transfers; see layout/transfers.h. entry.S counts the pairs that it finds, and
 * comes here with the others. Pairs are only ever added, so a signal handler may do either at any time.
 */
#include "tracing/transfers.h"

#include "arch/asm_offsets.h"
#include "arena/reserve.h"
#include "layout/arena.h"
#include "layout/transfers.h"
#include "state/arena_access.h"
#include "state/module.h"
#include "state/this_thread.h"
#include "state/thread.h"

_Static_assert(offsetof(struct transfer_table, buckets) == TABLE_BUCKETS &&
                   offsetof(struct transfer_pair, key) == PAIR_KEY &&
                   offsetof(struct transfer_pair, target) == PAIR_TARGET &&
                   offsetof(struct transfer_pair, counts) == PAIR_COUNTS &&
                   offsetof(struct transfer_pair, last_target) == PAIR_LAST_TARGET &&
                   offsetof(struct transfer_pair, next) == PAIR_NEXT &&
                   offsetof(struct transfer_pair, first_of_site) == PAIR_FIRST_OF_SITE,
               "asm_offsets.h is out of date");

static struct transfer_pair *pair_at(struct transfer_table *table, uint32_t offset)
{
    return (struct transfer_pair *)((char *)table + offset);
}

static uint64_t hash_to(uint64_t value, int bits)
{
    return value * TRANSFER_HASH_FACTOR >> (64 - bits);
}

/* A key tells modules apart, and the files that one address has held. The set goes in its low bits. */
void transfers_tag_modules(const struct runtime_process *process)
{
    uint64_t generation = arena_of(process)->header.code_generation;

    for (struct runtime_module *module = process->modules; module; module = module->next)
        module->transfer_tag = (generation * ARENA_MAX_MODULES + module->index) * TRANSFER_HASH_FACTOR << 16;
}

static struct transfer_table *find_table(struct runtime_process *process, struct runtime_thread *thread)
{
    if (!thread->record->transfers)
        thread->record->transfers = reserve_take_slot(process, sizeof(struct transfer_table));
    return thread->transfers =
               thread->record->transfers ? arena_slot(process, thread->record->transfers) : NULL;
}

static uint32_t find_first_of_site(struct transfer_table *table, uint32_t offset, int32_t site)
{
    while (offset &&
           (pair_at(table, offset)->site != site || pair_at(table, offset)->module != this_module.index))
        offset = pair_at(table, offset)->next_site;
    return offset;
}

/* False if the table is full. The site remembers where it went even so. */
static bool add_pair(struct transfer_table *table, struct transfer_pair wanted)
{
    uint32_t *bucket = &table->buckets[hash_to(wanted.key + wanted.target, TRANSFER_BUCKET_BITS)];
    uint32_t *site_bucket = &table->site_buckets[hash_to((uint64_t)wanted.site, TRANSFER_SITE_BUCKET_BITS)];
    uint32_t first = find_first_of_site(table, *site_bucket, wanted.site);
    uint64_t index = __atomic_fetch_add(&table->pair_count, 1, __ATOMIC_RELAXED);
    bool repeats = first && pair_at(table, first)->last_target == wanted.target;

    pair_at(table, first)->last_target = wanted.last_target = wanted.target;
    if (index >= TRANSFER_MAX_PAIRS)
        return false;
    uint32_t offset = (uint32_t)((char *)&table->pairs[index] - (char *)table);

    wanted.first_of_site = first ? first : offset;
    wanted.next = *bucket;
    wanted.next_site = *site_bucket;
    table->pairs[index] = wanted;
    __atomic_store_n(&table->pairs[index].counts[repeats], 1, __ATOMIC_RELEASE);
    __atomic_store_n(bucket, offset, __ATOMIC_RELEASE);
    if (!first)
        __atomic_store_n(site_bucket, offset, __ATOMIC_RELEASE);
    return true;
}

bool transfers_add(uint64_t target, uint64_t key, uintptr_t site)
{
    struct runtime_process *process = this_process();
    struct runtime_thread *thread = this_thread();

    if (!*process->unforked || !thread->slot || !process->request->transfers ||
        thread->session != process->request->session)
        return false;
    struct transfer_table *table = find_table(process, thread);
    struct transfer_pair pair = {
        .key = key,
        .target = target,
        .site = (int32_t)(site - (uintptr_t)&this_module.control),
        .generation = arena_of(process)->header.code_generation,
        .module = (uint16_t)this_module.index,
        .set = (uint16_t)thread->slot,
    };

    if (!table || !add_pair(table, pair))
        arena_count_loss(process, ARENA_LOST_TARGETS);
    return false;
}
