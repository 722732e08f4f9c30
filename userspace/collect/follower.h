/*
 * Tells the BPF programs which processes to count, and where their modules lie. Building a module's table
 * and attaching probes are slow, so this has a thread of its own.
 */
#pragma once

#include "collect/module_file.h"
#include "collect/proc.h"
#include "collect/tracer.h"

struct followed {
    uint32_t id;
    struct proc *proc;
    int64_t thread_word_offset;
    GArray *placements; /* never changed once it is passed on */
    bool wants_probes;  /* on each module that has markers */
};

struct follower *follower_new(struct tracer *tracer, struct tally *tally);
/* Drops the work that has not begun, and detaches the probes. */
void follower_free(struct follower *follower);

/* Works on the caller's thread, so it must come before any of the calls below. */
bool follower_follow_now(struct follower *follower, const struct followed *process, GError **error);

/* False if too much is waiting: try again later. */
bool follower_follow(struct follower *follower, const struct followed *process);
