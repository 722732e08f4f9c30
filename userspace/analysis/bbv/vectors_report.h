/* What `dbmbpf bbv` writes besides the vectors. */
#pragma once

#include "analysis/bbv/vectors.h"
#include "analysis/table/document.h"

#define VECTORS_MAP_COLUMNS "id,module,offset,function,file,line,instructions"

struct vector_file {
    char name[sizeof "thread-4294967295.bb"];
    const struct thread *thread; /* NULL if the selection is global */
    uint64_t intervals;
    uint64_t instructions;
};

/* How some intervals were cut. Starts as {0}. */
struct vector_cuts {
    uint64_t by_clock;
    uint64_t by_ticks;
    /* Those that the clock cut at the wrong length: */
    uint64_t misfits;
    uint64_t shortest_misfit;
    uint64_t longest_misfit;
};

void vector_cuts_add(struct vector_cuts *cuts, const struct recording *recording,
                     const struct vector_selection *selection, const struct interval *interval);
void vector_cuts_report(struct document *document, const struct vector_cuts *cuts,
                        const struct recording *recording, const struct vector_selection *selection);

/* One table, which must not outlive the vectors. */
struct document *vectors_map(const struct vectors *vectors);

/* A report's title and notices, and an empty table for rows that are a `struct vector_file`. */
struct document *vectors_summary(const struct recording *recording, const struct vector_selection *selection,
                                 struct table **files, GError **error);
