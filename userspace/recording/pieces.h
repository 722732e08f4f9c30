/*
 * Reads a recording's pieces (struct recording_piece) one at a time, since they may not fit in memory. It
 * stops at the last piece that existed when the rest of the recording was read.
 */
#pragma once

#include "recording/piece_changes.h"
#include "recording/reader.h"

enum piece_order {
    PIECES_BY_THREAD, /* by the threads' ids, and then as they were cut */
    PIECES_BY_END,
};

/* What is known of a thread's pieces before they are read. */
struct piece_span {
    uint64_t count;
    uint64_t start; /* of the first */
    uint64_t end;   /* of the last */
};

struct stored_piece {
    struct recording_piece record;
    const struct thread *thread;
    const struct module *module; /* the one that record.module names; may be NULL */
    struct cursor changes;       /* for changes_next() */
};

typedef struct piece_reader PieceReader;

/* No error here names the file. */
struct piece_reader *pieces_open(const struct recording *recording, enum piece_order order, GError **error);
void pieces_close(struct piece_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PieceReader, pieces_close)

struct piece_span pieces_span(const struct piece_reader *reader, const struct thread *thread);

/* The piece lasts until the next call. NULL at the end, and with an error. */
struct stored_piece *pieces_next(struct piece_reader *reader, GError **error);

/*
 * Finds the set and the module of one of the last piece's changes. Either may be NULL without an error, if
 * the recording is unfinished or has lost rows.
 */
bool pieces_resolve(const struct piece_reader *reader, const struct change *change, const struct set **set,
                    const struct module **module, GError **error);
