/* Reads a recording's pieces one by one, as far as they went when the rest of it was read. */
#pragma once

#include "recording/changes.h"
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
    const struct module *module; /* of the position; may be NULL */
    struct cursor changes;
};

typedef struct piece_reader PieceReader;

/* No error here names the file. */
struct piece_reader *pieces_open(const struct recording *recording, enum piece_order order, GError **error);
void pieces_close(struct piece_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PieceReader, pieces_close)

struct piece_span pieces_span(const struct piece_reader *reader, const struct thread *thread);

/* One lasts until the next call. NULL at the end, and with an error. */
struct stored_piece *pieces_next(struct piece_reader *reader, GError **error);

/* The set and module of a change. Each is NULL if the recording is unfinished, and does not have it yet. */
bool pieces_resolve(const struct piece_reader *reader, const struct change *change, const struct set **set,
                    const struct module **module, GError **error);
