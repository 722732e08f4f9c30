/*
 * The file that the store is writing now: its creation, the rows that describe it as a whole, its commits,
 * its size, and the change to the next file at a rotation.
 *
 * Below this, committer.h gets each commit onto the disk, and output_name.h looks after the file's name.
 */
#pragma once

#include "collect/snapshot/snapshot_output.h"
#include "collect/store/committer.h"
#include "collect/store/rotation.h"
#include "collect/store/store_round.h"

struct current_file {
    struct output_name *output_name;
    struct committer committer;
    struct rotation rotation;
    const GPtrArray *events;
    struct snapshot_output *output; /* these functions open and replace its `writer` */
    struct store_totals *totals;    /* and bring these up to date */
    unsigned modules_when_measured;
};

/* Creates nothing yet. The arguments must outlast the result. */
struct current_file current_file_start(struct output_name *output_name, const struct record_options *options,
                                       const GPtrArray *events, struct snapshot_output *output,
                                       struct store_totals *totals);
bool current_file_open_first(struct current_file *file, const struct store_round *round, GError **error);
/*
 * Call before a round writes anything. Fails, and drops the writer, if someone else has written over the
 * file.
 */
bool current_file_check(struct current_file *file, GError **error);

/* With `is_final`, it also finishes the file. */
bool current_file_commit(struct current_file *file, const struct store_round *round, bool is_final,
                         GError **error);
/*
 * Call after each commit of counts, with the number of modules stored so far. To stay within --max-size it
 * removes earlier files, or else sets `is_full` in the totals.
 */
bool current_file_check_size(struct current_file *file, unsigned module_count, GError **error);
/* In place of a commit: finishes the file, renames it, and opens the next. */
bool current_file_rotate(struct current_file *file, const struct store_round *round, GError **error);
