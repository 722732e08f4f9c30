/* What `dbmbpf report` shows. */
#pragma once

#include "analysis/join.h"
#include "analysis/rows.h"

#define REPORT_ROWS "rows"

/* A table of facts about the recording, and then the rows, in the order of their CPU time, which a later sort
 * keeps for ties and for rows without counts. It must not outlive the join. */
struct document *report_document(const struct join *join, struct table **rows);

/* Its parts. */
void report_add_columns(struct table *table, const struct join *join);
void report_add_notices(struct document *document, struct table *facts, const struct join *join);
