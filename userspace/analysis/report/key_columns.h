/*
 * The columns that say what a row of a join is about: its region, thread, function, line and so on. Every
 * command that shows such rows starts with them.
 */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Adds the columns of --by, and then those that describe them further. The table's context must be `join`. */
void report_add_key_columns(struct table *table, const struct join *join);
