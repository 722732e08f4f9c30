/* The changes that dbmbpf makes to code after it is linked: in the file, or in a running process. */
#pragma once

#include "arch/code_walk.h"

/*
 * Points a direct jump or call, whose bytes are given, at another target. Changes nothing and returns false
 * if the instruction is a short form, or cannot reach so far.
 */
bool patch_branch_target(uint8_t *bytes, const struct outline *branch, uint64_t target);

/* The byte that `record --cti` changes so that one site in a twin calls the runtime (layout/transfers.h). */
struct cti_patch {
    uint64_t address;
    uint8_t off;
    uint8_t on;
};

/*
 * Finds the patch in the instruction at walk->next, and moves the walk to where a thread goes from there once
 * the patch is on. False if the instruction is none that the pass leaves to be patched.
 */
bool patch_find_cti(struct code_walk *walk, struct cti_patch *patch);
/* Whether `off` and `on` are a pair that patch_find_cti() can give. */
bool patch_is_known_cti(const struct cti_patch *patch);
