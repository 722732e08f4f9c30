/* The join of static mix and block counts: one row for each scope and place. */
#pragma once

#include "analysis/join/join_state.h"

struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error);
/* Like join_new(), with the grouping given as --by takes it, such as "region,thread". */
struct join *join_new_by(const struct recording *recording, const char *list, GError **error);
/*
 * After recording_refresh(): makes the rows anew, without decoding any function again. Only for a grouping
 * that has no place, and is not of transfers. After a failure the join is only fit to be freed.
 */
bool join_refresh(struct join *join, GError **error);
void join_free(struct join *join);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Join, join_free)
