/*
 * Ties a decoder to a cache simulation, and makes the document that `dbmbpf cachesim` prints. The traces come
 * from a recording, or "online" from a collector while the command runs. See docs/cachesim.md.
 */
#pragma once

#include "analysis/cachesim/simulation.h"
#include "analysis/report/report.h"
#include "analysis/trace/batch_queue.h"
#include "analysis/trace/decoder.h"

typedef struct cachesim {
    struct cache_simulation *simulation;
    struct decoder *decoder;
    struct batch_queue *batch_queue; /* from the decoder to the simulation; NULL unless it is online */
    const struct recording *recording;
    struct traces *traces;
    GPtrArray *cache_rows; /* one for each document, which points into it */
    guint report_notices;  /* how many notices at the start of the last document are those of a report */
} Cachesim;

/*
 * `finest` is the grouping for simulation_new(). With `is_online`, the collector must feed the decoder's
 * sink.
 */
struct cachesim *cachesim_new(const struct cache_config *model, const struct grouping *finest,
                              bool is_online);
void cachesim_free(struct cachesim *cachesim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cachesim, cachesim_free)

/*
 * Simulates the recording's traces, or if it is online waits for the simulation to end. The recording must
 * outlive `cachesim`.
 */
bool cachesim_read(struct cachesim *cachesim, const struct recording *recording, GError **error);

/* After cachesim_read(), gives the facts, notices and rows. The document must not outlive `cachesim`. */
struct document *cachesim_document(struct cachesim *cachesim, const struct grouping *grouping,
                                   struct table **rows, GError **error);
/* The column by which rows are sorted by default. */
#define CACHESIM_ORDER "dram_bytes"
