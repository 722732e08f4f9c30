/*
 * The columns of `dbmbpf report`, which docs/report.md describes. Each function takes a table whose context
 * is `join`, and whose rows are that join's.
 */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Adds all of a report's columns. */
void report_add_columns(struct table *table, const struct join *join);

/* `cti` uses these two among columns of its own. */

/* Adds a row's instructions under the name `name`, and their error. */
void report_add_instructions(struct table *table, const struct join *join, const char *name);
/* Adds `basis` and `exact`, which say how far a row's counts can be trusted. */
void report_add_trust_columns(struct table *table, const struct join *join);
