/* A forked child has its parent's arena until it next calls the runtime. This tells whose an arena is. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct arena_owners *arena_owners_new(void);
void arena_owners_free(struct arena_owners *owners);

/* Whether the arena is that of `pid`, as it is if nobody has claimed it. `recorded_processes`: the session's.
 */
bool arena_owners_claim(struct arena_owners *owners, int arena, pid_t pid,
                        const GPtrArray *recorded_processes);
