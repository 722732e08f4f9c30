/* Finds the annotated processes among the members, those that start later too, and looks after them. */
#pragma once

#include "collect/subject.h"

/* `root` is the PID given to -p, or 0. */
struct finder *finder_new(struct attachment *attachment, pid_t root);
/* Unlocks the processes. Call finder_close() first. */
void finder_free(struct finder *finder);

/* Looks at every member. Until finder_begin(), what is found is only checked. */
bool finder_survey(struct finder *finder, GError **error);
/* Takes up the news. Returns when to call again at the latest. */
uint64_t finder_update(struct finder *finder, bool polled);
/* Fails if the root cannot be recorded. */
bool finder_check(const struct finder *finder, GError **error);

/* How many subjects are checked, and how many have not reached their constructors. */
void finder_count(const struct finder *finder, unsigned *checked, unsigned *starting);
/* Why the first annotated process that is not being recorded is not, or NULL. */
const GError *finder_first_refusal(const struct finder *finder);

/* Arms the subjects, and from now on each as it is found. */
void finder_begin(struct finder *finder);
/* Whether one of the first subjects is still being armed, which finder_update() goes on with. */
bool finder_is_beginning(const struct finder *finder);
/* Leaves every process as it was. Calling it again catches the children that were just being forked. */
void finder_close(struct finder *finder);
