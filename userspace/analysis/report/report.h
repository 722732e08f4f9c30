/* What `dbmbpf report` shows: a document made from a join. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* The name of the table of rows. */
#define REPORT_ROWS "rows"

/*
 * Returns a document with a table of facts about the recording, and then the table `*rows`. The rows are
 * sorted by CPU time. Sorting is stable, so a later sort keeps that order among ties and among rows without
 * counts. The document must not outlive the join.
 */
struct document *report_document(const struct join *join, struct table **rows);

/* The position of the table of facts among a document's tables. */
#define REPORT_FACTS_INDEX 0

/* Returns a document with a report's title, facts and notices. Other commands add their own tables to it. */
struct document *report_start(const struct join *join);
