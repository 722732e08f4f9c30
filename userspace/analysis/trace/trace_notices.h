/* Tells the user whether a decoded trace has all that the recording counted, and if not, why. */
#pragma once

#include "analysis/table/document.h"
#include "analysis/trace/trace_totals.h"

/* `totals` is what the decoder found in `traces`. Notices that the document already has are not repeated. */
bool trace_add_notices(struct document *document, const struct recording *recording,
                       const struct traces *traces, const struct trace_totals *totals, GError **error);
