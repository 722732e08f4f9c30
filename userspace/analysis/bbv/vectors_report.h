/* What `dbmbpf bbv` writes besides the vectors: the map of block ids, and a summary with notices. */
#pragma once

#include "analysis/bbv/vectors.h"
#include "analysis/table/document.h"

#define VECTORS_MAP_COLUMNS "id,module,offset,function,file,line,instructions"

/* A .bb file, as a row of the summary. */
struct vector_file {
    char name[sizeof "thread-4294967295.bb"];
    const struct thread *thread; /* NULL if the selection is global */
    uint64_t intervals;
    uint64_t instructions;
};

/* Counts how intervals were cut, for the notices. It starts as {0}. */
struct vector_cuts {
    uint64_t by_clock;
    uint64_t by_ticks;
    /* Intervals that the clock cut, but that do not have the length that was asked for: */
    uint64_t wrong_length;
    uint64_t shortest_wrong;
    uint64_t longest_wrong;
};

void vector_cuts_add(struct vector_cuts *cuts, const struct recording *recording,
                     const struct vector_selection *selection, const struct interval *interval);
void vector_cuts_report(struct document *document, const struct vector_cuts *cuts,
                        const struct recording *recording, const struct vector_selection *selection);

/* A table that says where each block id is in the code. It must not outlive the vectors. */
struct document *vectors_map(const struct vectors *vectors);

/* A report's title and notices, and in `files` an empty table for rows that are a struct vector_file. */
struct document *vectors_summary(const struct recording *recording, const struct vector_selection *selection,
                                 struct table **files, GError **error);
