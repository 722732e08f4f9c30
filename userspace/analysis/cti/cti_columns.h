/* The columns of the rows of `dbmbpf cti`, which docs/cti.md describes. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* The table's context must be `join`. Rows by site also name their `hottest` most frequent targets. */
void cti_add_columns(struct table *table, const struct join *join, unsigned hottest);
