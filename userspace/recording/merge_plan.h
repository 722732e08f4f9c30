/* What a merged recording will be, from the headers of its inputs. Private to this folder. */
#pragma once

#include "recording/reader.h"

struct merge_plan {
    GPtrArray *inputs;  /* struct recording, with only its info, sources and events */
    GHashTable *chosen; /* by identity: the copy of each source to take */
    GPtrArray *remarks;
    /* From merge_plan_settle(): */
    GPtrArray *used; /* the inputs that have a chosen source */
    struct recording_info info;
    struct recording_event events[RECORDING_MAX_EVENTS];
    uint32_t event_count;
};

void merge_plan_init(struct merge_plan *plan);
void merge_plan_clear(struct merge_plan *plan);

bool merge_plan_add(struct merge_plan *plan, const char *path, GError **error);
bool merge_plan_settle(struct merge_plan *plan, GError **error);

/* `source` is of one of `inputs`. */
static inline bool merge_plan_takes(const struct merge_plan *plan, const struct recording_source *source)
{
    return g_hash_table_lookup(plan->chosen, source->identity) == source;
}

bool merge_plan_uses(const struct merge_plan *plan, const struct recording *input);
/* The merged recording's event for one of an input's, or NULL if it is left out. */
const struct recording_event *merge_plan_event(const struct merge_plan *plan,
                                               const struct recording_event *event);
