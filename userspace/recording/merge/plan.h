/*
 * Settles what a merged recording will be, from the descriptions of its inputs. Private to this folder.
 *
 * An input may itself be merged, so the unit is the *source*: what one collector wrote. A source that is in
 * several inputs is taken from only one of them.
 */
#pragma once

#include "recording/reader.h"

struct merge_plan {
    GPtrArray *inputs;  /* struct recording, with only its info, sources and events */
    GHashTable *chosen; /* by identity: the copy of each source to take */
    GPtrArray *remarks; /* sentences for the user */
    /* From merge_plan_settle(): */
    GPtrArray *used; /* the inputs that have a chosen source */
    struct recording_info info;
    struct recording_event events[RECORDING_MAX_EVENTS];
    uint32_t event_count;
};

void merge_plan_init(struct merge_plan *plan);
void merge_plan_clear(struct merge_plan *plan);

bool merge_plan_add(struct merge_plan *plan, const char *path, GError **error);
/* Call it after all inputs are added. Fails if they cannot be merged. */
bool merge_plan_settle(struct merge_plan *plan, GError **error);

/* Whether this copy of a source, in one of `inputs`, is the one to take. */
static inline bool merge_plan_takes(const struct merge_plan *plan, const struct recording_source *source)
{
    return g_hash_table_lookup(plan->chosen, source->identity) == source;
}

/* Whether any source of the input is taken. */
bool merge_plan_uses(const struct merge_plan *plan, const struct recording *input);
/* The merged recording's event for one of an input's, or NULL if it is left out. */
const struct recording_event *merge_plan_event(const struct merge_plan *plan,
                                               const struct recording_event *event);
