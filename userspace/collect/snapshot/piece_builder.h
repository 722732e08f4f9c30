/*
 * Divides what one process counts into pieces (struct recording_piece), of which reports make intervals.
 *
 * There are two ways. If all the process's twins were built with --dbmbpf=bbv, each thread counts its own
 * instructions, cuts at the end of each interval, and leaves the changes of its counters in a ring
 * (layout/clock.h). The builder then only empties the rings. Otherwise the collector makes *timed cuts*: it
 * reads all the counters now and then, and each thread's changes since the reading before are a piece.
 *
 * A translated function's counters may move to another part (translate/parts.h) while the process runs. So
 * such a process's pieces are *kept*, with the translator's numbers, until they can move no more.
 */
#pragma once

#include "collect/limits/store_budget.h"
#include "collect/snapshot/baseline.h"
#include "collect/snapshot/process_rows.h"

enum piece_cut {
    CUT_RINGS, /* only empty the rings */
    CUT_TIMED, /* also make a timed cut, if the process needs those */
    CUT_LAST,  /* likewise, and leave nothing for later, since the process is retired */
};

/* The arguments must outlast the builder. `baseline` is NULL without rotation. */
struct piece_builder *piece_builder_new(struct process_rows *rows, const struct process_budget *budget,
                                        const struct baseline *baseline);
void piece_builder_free(struct piece_builder *builder);
/*
 * Call when a rotation has opened the next file. From then on only timed cuts are used, because the next
 * piece in each ring began in the file before.
 */
void piece_builder_begin_file(struct piece_builder *builder);

/* Writes the pieces that have ended since the last call. */
void piece_builder_cut(struct piece_builder *builder, const struct arena_view *view, enum piece_cut cut);
/* Whether any cut has found a ring, which must then be emptied regularly. */
bool piece_builder_has_rings(const struct piece_builder *builder);
bool piece_builder_has_kept(const struct piece_builder *builder);
void piece_builder_write_kept(struct piece_builder *builder, struct snapshot_output *output);
