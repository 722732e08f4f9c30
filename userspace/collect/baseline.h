/*
 * An arena holds running totals, but each file of a rotated recording holds only what was gained during it.
 * This keeps, for one process, the totals that earlier files account for.
 */
#pragma once

#include "layout/types.h"

#include <glib.h>
#include <stdint.h>

struct baseline *baseline_new(void);
void baseline_free(struct baseline *baseline);

/* Turns the totals under `key` into gains. A NULL baseline leaves them as they are. */
void baseline_subtract(const struct baseline *baseline, uint64_t key, __u64 *totals, size_t count);
/* Likewise, for gains that the current file is to hold. */
void baseline_book(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count);
/* The next file goes on from what was last booked. */
void baseline_advance(struct baseline *baseline);
uint64_t baseline_memory(const struct baseline *baseline);
