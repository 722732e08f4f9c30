/* The columns of `dbmbpf cachesim`, which docs/cachesim.md describes. */
#pragma once

#include "analysis/cachesim/cache_rows.h"
#include "analysis/table/document.h"

/* The table must already have its rows, and its context must be `rows->join`. */
void cachesim_add_columns(struct table *table, const struct cache_rows *rows);

/* Fails if rows of this grouping will have no such column, so that a bad --sort shows before a long run. */
bool cachesim_check_column(const struct grouping *grouping, const char *name, GError **error);
