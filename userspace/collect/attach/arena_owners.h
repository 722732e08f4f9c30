/*
 * Tells whose an arena is.
 *
 * A forked child has its parent's arena mapped until it next calls the runtime. If the collector took that
 * for the child's, it would count the parent's work twice. So the first process to claim an arena owns it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct arena_owners *arena_owners_new(void);
void arena_owners_free(struct arena_owners *owners);

/* Whether the arena belongs to `pid`. `recorded_processes` is the session's, whose claims are kept fresh. */
bool arena_owners_claim(struct arena_owners *owners, int arena, pid_t pid,
                        const GPtrArray *recorded_processes);
