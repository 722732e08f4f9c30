/* What `dbmbpf report` shows. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

#define REPORT_ROWS "rows"

/* A table of facts about the recording, and then the rows, in the order of their CPU time, which a later sort
 * keeps for ties and for rows without counts. It must not outlive the join. */
struct document *report_document(const struct join *join, struct table **rows);

/* For other documents about a join, whose tables have it as their context. */
#define REPORT_FACTS_INDEX 0 /* among the tables */
/* The title, the facts and the notices. */
struct document *report_start(const struct join *join);
