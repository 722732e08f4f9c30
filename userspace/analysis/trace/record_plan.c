#include "analysis/trace/record_plan.h"

void record_plan_add_successor(struct record_plan *plan, struct record_plan *next)
{
    int free = plan->next[0] && plan->next[0] != next;

    plan->successors[plan->successor_count++] = next;
    if (next->tag == TRACE_TAG_ABSOLUTE)
        return;
    if (!plan->next[free] || plan->next[free] == next) {
        plan->next[free] = next;
        plan->next_tags[free] = next->tag;
        return;
    }
    if (!plan->by_tag)
        plan->by_tag = g_new0(struct record_plan *, NO_TAG);
    plan->by_tag[next->tag] = next;
}
