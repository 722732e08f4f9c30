/* What `dbmbpf cachesim` shows, which docs/cachesim.md describes. */
#pragma once

#include "analysis/cachesim/simulation.h"
#include "analysis/report/report.h"
#include "analysis/trace/batch_queue.h"
#include "analysis/trace/decoder.h"

/* A simulation, and the decoder that feeds it. */
typedef struct cachesim {
    struct cache_simulation *simulation;
    struct decoder *decoder;
    struct batch_queue *batch_queue; /* between those, if it is online */
    const struct recording *recording;
    struct traces *traces;
    GPtrArray *cache_rows; /* what the documents refer to */
    guint report_notices;  /* how many of the last document's first notices a report has too */
} Cachesim;

/* `finest` is as for simulation_new(). `is_online`: the collector is to feed the decoder's sink. */
struct cachesim *cachesim_new(const struct cache_model *model, const struct grouping *finest, bool is_online);
void cachesim_free(struct cachesim *cachesim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cachesim, cachesim_free)

/* Simulates the recording's traces, or if it is online the last of them. It must outlast `cachesim`. */
bool cachesim_read(struct cachesim *cachesim, const struct recording *recording, GError **error);

/* After that: the facts, the notices and the rows. It must not outlive `cachesim`. */
struct document *cachesim_document(struct cachesim *cachesim, const struct grouping *grouping,
                                   struct table **rows, GError **error);
#define CACHESIM_ORDER "dram_bytes"
