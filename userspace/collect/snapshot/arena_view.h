/*
 * A checked copy of an arena's tables, read once at the start of a snapshot or a cut. The counters themselves
 * are not copied: they are read from the arena's slots as they are needed.
 *
 * As in the arena, an `owner` is the index of a thread in `threads`, plus 1.
 */
#pragma once

#include "collect/arena/module_loads.h"
#include "collect/snapshot/process_state.h"
#include "collect/snapshot/snapshot_output.h"

/*
 * Set the first two fields, and leave the others zero. Until it is read, a view has no threads and no sets.
 */
typedef struct arena_view {
    struct snapshot_output *output;
    const struct process_state *process;

    struct arena_header header;
    GArray *modules; /* struct module_loads, for the modules that the current file holds */
    struct arena_thread *threads;
    struct arena_set *sets;
    bool counts_whole;  /* code outside regions is counted too */
    const char *damage; /* why some or all of the tables could not be used, or NULL */
} ArenaView;

/* Returns false if the process has no arena, or if the arena's header was overwritten. */
bool arena_view_read(struct arena_view *view);
void arena_view_clear(struct arena_view *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ArenaView, arena_view_clear)

/* An arena outlasts a recording. This tells whether a `session` in it is that of the present one. */
static inline bool arena_view_is_current(const struct arena_view *view, uint32_t session)
{
    return session == view->output->request->session;
}

static inline uint64_t arena_view_slot_offset(const struct arena_view *view, uint32_t slot)
{
    return arena_slot_offset(view->header.stride, slot);
}

/* These three take any number as `slot`. */
bool arena_view_has_set(const struct arena_view *view, uint32_t slot);
/* Whether the slot holds the set of a context, and not one of its samples. */
bool arena_view_has_context(const struct arena_view *view, uint32_t slot);
/*
 * Whether the slot holds a set whose counters belong in the recording. A root set's do only with
 * `counts_whole`.
 */
bool arena_view_counts_set(const struct arena_view *view, uint32_t slot);

/* What `counts_whole` will be once the process has taken up the request. It needs no tables. */
bool arena_view_would_count_whole(const struct arena_view *view);

/* For any index into the arena's table of modules: the file or NULL, and its number in the recording or 0. */
const struct module_file *arena_view_module_file(const struct arena_view *view, uint32_t index);
uint32_t arena_view_module_number(const struct arena_view *view, uint32_t index);

/*
 * A key for one array of running totals in an arena: the counters that `slot` has for the module of this
 * number in the recording. With module 0 it stands for the slot's statistics, and with slot 0 too for the
 * header's losses.
 */
static inline uint64_t arena_totals_key(uint32_t module, uint32_t slot)
{
    return (uint64_t)module * ARENA_MAX_SLOTS + slot;
}
