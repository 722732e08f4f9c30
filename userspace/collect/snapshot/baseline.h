/*
 * An arena holds running totals, and nothing in it is reset at a rotation. But each file should hold only
 * what was gained during it. So the baseline keeps, for one process, the totals that earlier files account
 * for, and these are subtracted from each snapshot.
 *
 * Totals are arrays encoded as in recording/sparse.h, each under a key of the caller's choice. A NULL
 * baseline, for a recording with only one file, subtracts nothing.
 */
#pragma once

#include "layout/types.h"

#include <glib.h>
#include <stdint.h>

struct baseline *baseline_new(void);
void baseline_free(struct baseline *baseline);

/* Returns what the totals have gained since the last rotation. No gain is below 0. */
GBytes *baseline_subtract(const struct baseline *baseline, uint64_t key, GBytes *totals);
/*
 * The same, for gains that are written to the current file. The next baseline_advance() takes them into
 * account.
 */
GBytes *baseline_update(struct baseline *baseline, uint64_t key, GBytes *totals);
/* baseline_update() for a plain array, whose totals it replaces with their gains. */
void baseline_update_array(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count);
/* Call at a rotation: the totals of the latest updates become the ones that are subtracted. */
void baseline_advance(struct baseline *baseline);
/* The bytes in all the arrays that it keeps. */
uint64_t baseline_memory(const struct baseline *baseline);
