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

/* The gains that the sparse totals under `key` come to. With a NULL baseline they are the totals. */
GBytes *baseline_subtract(const struct baseline *baseline, uint64_t key, GBytes *totals);
/* Likewise, for gains that the current file is to hold. */
GBytes *baseline_book_sparse(struct baseline *baseline, uint64_t key, GBytes *totals);
/* The same for a plain array, in place. */
void baseline_book(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count);
/* The next file goes on from what was last booked. */
void baseline_advance(struct baseline *baseline);
uint64_t baseline_memory(const struct baseline *baseline);
