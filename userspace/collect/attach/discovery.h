/* Finds the annotated processes among the members, those that start later too, and looks after them. */
#pragma once

#include "collect/attach/attached_process.h"

/* `root` is the PID given to -p, or 0. */
struct discovery *discovery_new(struct attach_context *context, pid_t root);
/* Unlocks the processes. Call discovery_close() first. */
void discovery_free(struct discovery *discovery);

/* Looks at every member. Until discovery_begin(), what is found is only checked. */
bool discovery_check_existing(struct discovery *discovery, GError **error);
/* Takes up the news. Returns when to call again at the latest. */
uint64_t discovery_update(struct discovery *discovery, bool polled);
/* Fails if the root cannot be recorded. */
bool discovery_check(const struct discovery *discovery, GError **error);

/* How many subjects are checked, and how many have not reached their constructors. */
void discovery_count(const struct discovery *discovery, unsigned *checked, unsigned *starting);
/* Why the first annotated process that is not being recorded is not, or NULL. */
const GError *discovery_first_refusal(const struct discovery *discovery);

/* Arms the subjects, and from now on each as it is found. */
void discovery_begin(struct discovery *discovery);
/* Whether one of the first subjects is still being armed, which discovery_update() goes on with. */
bool discovery_is_beginning(const struct discovery *discovery);
/* Leaves every process as it was. Calling it again catches the children that were just being forked. */
void discovery_close(struct discovery *discovery);
