/* From the regions that an armed thread has borrowed or opened to the sets that stand for them. */
#include "thread.h"

static bool is_selected(const volatile struct control_request *request, uint64_t region)
{
    for (unsigned i = 0; i < request->region_count && i < CONTROL_MAX_REGIONS; i++) {
        if (request->regions[i] == region)
            return true;
    }
    return request->region_count == 0;
}

/* Returns 0 if the region is not to be counted, or cannot be. */
static uint32_t set_for(const struct thread *thread, uint32_t enclosing, uint64_t region)
{
    struct process *process = this_process();

    if (enclosing == thread->record->root && !is_selected(process->request, region))
        return 0;
    uint32_t set = set_enter(process, enclosing, region);

    if (!set)
        arena_count_loss(process, ARENA_LOST_CONTEXTS);
    return set;
}

uint32_t context_at(struct thread *thread, uint32_t depth)
{
    uint32_t set = depth ? thread_open_at(thread, depth - 1)->set : 0;

    /* The collector zeroes the deeper entries when it leaves. */
    return set ? set : thread->base_set;
}

uint32_t context_slot_at(struct thread *thread, uint32_t depth)
{
    return depth ? thread_open_at(thread, depth - 1)->slot : thread->base_set;
}

bool context_enter(struct thread *thread, uint32_t depth)
{
    struct open_region *open = thread_open_at(thread, depth);
    uint32_t enclosing = context_at(thread, depth);
    uint32_t set = set_for(thread, enclosing, open->region);

    open->set = (uint16_t)(set ? set : enclosing);
    open->slot = (uint16_t)(set ? set : context_slot_at(thread, depth));
    return set != 0;
}

void context_find_from(struct thread *thread, uint32_t depth)
{
    for (; depth < thread->depth; depth++)
        context_enter(thread, depth);
}

static uint32_t borrowed_set(const struct thread *thread, uint32_t loan)
{
    const struct process *process = this_process();

    if (!loan)
        return thread->record->root;
    uint32_t enclosing = borrowed_set(thread, process->loans[loan - 1].parent);
    uint32_t set = set_for(thread, enclosing, process->loans[loan - 1].region);

    if (!set)
        return enclosing;
    arena_stats(process, set)->borrowed = 1;
    return set;
}

void context_find_all(struct thread *thread)
{
    thread->base_set = borrowed_set(thread, thread->loan);
    context_find_from(thread, 0);
    thread->control.set = context_at(thread, thread->depth);
}
