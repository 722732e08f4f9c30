/* What `dbmbpf diff` shows, which docs/diff.md describes. */
#pragma once

#include "analysis/diff/diff.h"

/*
 * Returns a document with a table of facts and then the table `*rows`, as a report has. Its first notice is
 * the verdict. It must not outlive the diff.
 */
struct document *diff_document(const struct diff *diff, struct table **rows);
