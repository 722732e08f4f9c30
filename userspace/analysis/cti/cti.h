/* What `dbmbpf cti` shows, which docs/cti.md describes. */
#pragma once

#include "analysis/report/report.h"

#define CTI_DEFAULT_HOTTEST 3

typedef struct cti Cti;

/* `grouping` is one of transfers. */
struct cti *cti_new(const struct recording *recording, const struct grouping *grouping, GError **error);
void cti_free(struct cti *cti);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cti, cti_free)

/* The facts, the summary and the rows, with the `hottest` targets of each site. It must not outlive `cti`. */
struct document *cti_document(const struct cti *cti, unsigned hottest, struct table **rows);
/* The column that the rows are to be sorted by. */
const char *cti_order(const struct grouping *grouping);
