#include "analysis/trace/trace_totals.h"

void trace_totals_add(struct trace_totals *totals, const struct reference *reference, uint64_t count)
{
    uint64_t *amounts = totals->amounts;
    bool is_copied = reference->shape == SHAPE_COPIED;
    uint64_t loads = reference->reads * count, stores = reference->writes * count;

    amounts[METRIC_LOADS] += is_copied ? 0 : loads;
    amounts[METRIC_STORES] += is_copied ? 0 : stores;
    amounts[is_copied ? METRIC_COPY_READ_BYTES : METRIC_READ_BYTES] += loads * reference->bytes;
    amounts[is_copied ? METRIC_COPY_WRITTEN_BYTES : METRIC_WRITTEN_BYTES] += stores * reference->bytes;
    amounts[METRIC_BYTES] += (loads + stores) * reference->bytes;
    if (reference->is_unknown)
        totals->unknown += is_copied ? count != 0 : loads + stores;
}

void trace_totals_add_subblock(struct trace_totals *totals, const struct subblock *subblock,
                               uint64_t executions)
{
    for (uint32_t i = 0; i < subblock->fetch_count; i++)
        totals->amounts[METRIC_INSTRUCTIONS] += subblock->fetches[i].kind == METRIC_NOP ? 0 : executions;
    for (uint32_t i = 0; i < subblock->reference_count; i++) {
        if (subblock->references[i].shape == SHAPE_SINGLE)
            trace_totals_add(totals, &subblock->references[i], executions);
    }
}
