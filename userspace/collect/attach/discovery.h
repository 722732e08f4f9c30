/*
 * Finds the annotated processes in the scope of an attach, including those that start later, and looks after
 * each of them (lifecycle.h).
 */
#pragma once

#include "collect/attach/attached_process.h"

/* `root` is the PID given to -p, or 0. */
struct discovery *discovery_new(struct attach_context *context, pid_t root);
/* Unlocks the processes for other collectors. Call discovery_close() first. */
void discovery_free(struct discovery *discovery);

/* Looks at every process in the scope. Until discovery_begin(), what is found is checked but not armed. */
bool discovery_check_existing(struct discovery *discovery, GError **error);
/*
 * Deals with the kernel's events, and if `polled` looks at every process. Returns when to call again, in ns.
 */
uint64_t discovery_update(struct discovery *discovery, bool polled);
/* Fails if the root cannot be recorded. */
bool discovery_check(const struct discovery *discovery, GError **error);

/* How many processes have passed their checks, and how many have not reached their constructors yet. */
void discovery_count(const struct discovery *discovery, unsigned *checked, unsigned *starting);
/* Why the first annotated process that could not be recorded was not, or NULL. */
const GError *discovery_first_refusal(const struct discovery *discovery);

/* Arms the processes found so far, and from now on each as it is found. */
void discovery_begin(struct discovery *discovery);
/*
 * Whether one of the first processes does not count yet: it is being patched for --cti, or its gates are
 * still to be written. discovery_update() goes on with that.
 */
bool discovery_is_beginning(const struct discovery *discovery);
/* Detaches from every process. Calling it again catches the children that were just being forked. */
void discovery_close(struct discovery *discovery);
