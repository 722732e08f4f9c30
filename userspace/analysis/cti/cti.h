/*
 * What `dbmbpf cti` shows: control transfer instructions by kind, and where the indirect ones went.
 * docs/cti.md describes it.
 */
#pragma once

#include "analysis/report/report.h"

/* How many targets of each site are named. */
#define CTI_DEFAULT_HOTTEST 3

typedef struct cti Cti;

/* `grouping` must come from grouping_parse_transfers(). */
struct cti *cti_new(const struct recording *recording, const struct grouping *grouping, GError **error);
void cti_free(struct cti *cti);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cti, cti_free)

/*
 * Returns a document with the facts, the summary, and the table `*rows`, in which each site names its
 * `hottest` most frequent targets. The document must not outlive `cti`.
 */
struct document *cti_document(const struct cti *cti, unsigned hottest, struct table **rows);
/* Returns the name of the column by which the rows are sorted by default. */
const char *cti_order(const struct grouping *grouping);
