#include "regions/context.h"

#include "arena/sets.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "regions/chains.h"
#include "state/arena_access.h"

static bool is_selected(const volatile struct control_request *request, uint64_t region)
{
    for (unsigned i = 0; i < request->region_count && i < CONTROL_MAX_REGIONS; i++) {
        if (request->regions[i] == region)
            return true;
    }
    return request->region_count == 0;
}

/* Returns 0 if the region is not to be counted, or cannot be. All inside a selected region is counted. */
static uint32_t set_for(const struct runtime_thread *thread, uint32_t enclosing, uint64_t region,
                        bool is_inherited)
{
    struct runtime_process *process = this_process();

    if (enclosing == thread->record->root && !is_selected(process->request, region))
        return 0;
    uint32_t set = set_enter(process, enclosing, region, is_inherited);

    if (!set)
        arena_count_loss(process, ARENA_LOST_CONTEXTS);
    return set;
}

/* The set for an inherited chain of regions. */
static uint32_t set_for_chain(const struct runtime_thread *thread, uint32_t chain)
{
    const struct runtime_process *process = this_process();

    if (!chain)
        return thread->record->root;
    uint32_t enclosing = set_for_chain(thread, process->chains[chain - 1].parent);
    uint32_t set = set_for(thread, enclosing, process->chains[chain - 1].region, true);

    if (!set)
        return enclosing;
    arena_stats(process, set)->inherited = 1;
    return set;
}

uint32_t context_at(struct runtime_thread *thread, uint32_t depth)
{
    uint32_t set = depth ? thread_open_at(thread, depth - 1)->set : 0;

    /* An entry beyond THREAD_OWN_DEPTH lies in the arena, which the collector zeroes when it leaves. */
    return set ? set : thread->inherited_set;
}

uint32_t context_slot_at(struct runtime_thread *thread, uint32_t depth)
{
    return depth ? thread_open_at(thread, depth - 1)->slot : thread->inherited_set;
}

bool context_enter(struct runtime_thread *thread, uint32_t depth)
{
    struct open_region *open = thread_open_at(thread, depth);

    if (region_is_chain(open->region)) {
        open->set = open->slot = (uint16_t)set_for_chain(thread, chain_of_region(open->region));
        return false;
    }
    uint32_t enclosing = context_at(thread, depth);
    uint32_t set = set_for(thread, enclosing, open->region, false);

    open->set = (uint16_t)(set ? set : enclosing);
    open->slot = (uint16_t)(set ? set : context_slot_at(thread, depth));
    return set != 0;
}

void context_find_from(struct runtime_thread *thread, uint32_t depth)
{
    for (; depth < thread->control.depth; depth++) {
        struct open_region *open = thread_open_at(thread, depth);
        uint32_t before = open->set;

        if (!context_enter(thread, depth))
            open->started = 0;
        if (!open->started)
            continue;
        arena_stats(this_process(), before)->moved_in--;
        arena_stats(this_process(), open->set)->moved_in++;
    }
}

void context_find_all(struct runtime_thread *thread)
{
    thread->record->inherited_set =
        (uint16_t)(thread->inherited_set = set_for_chain(thread, thread->inherited_chain));
    thread->record->inheritance = (uint16_t)thread->inheritance;
    context_find_from(thread, 0);
    thread->control.set = context_at(thread, thread->control.depth);
}
