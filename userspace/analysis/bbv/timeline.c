#include "analysis/bbv/timeline.h"

#include "analysis/counts/owners.h"
#include "base/number.h"
#include "base/units.h"

/* The timeline's state for one thread. */
struct timeline_track {
    const struct thread *thread;
    GPtrArray *sets;
    bool is_open; /* its sets are, in the partial counts */
    uint64_t pieces_left;
    uint64_t sort_key; /* where its last period goes among the pieces: see sort_key_of() */
    /* The times of its last period, in cycles: */
    uint64_t last_start;
    uint64_t last_end;
    /* Of its latest piece: */
    bool by_clock;
    struct function_counts *running; /* the function that it was in at the cut, if known */
};

struct timeline {
    const struct recording *recording;
    enum piece_order order;
    struct piece_reader *reader;
    struct partial_counts *partial;
    GPtrArray *tracks; /* by `sort_key` */
    GHashTable *track_of_thread;
    guint ended;                     /* how many tracks have had their last period */
    struct stored_piece *next_piece; /* read, but not yet solved */
    struct thread_period period;     /* the one that was returned last */
};

static struct timeline_track *track_of(const struct timeline *timeline, const struct thread *thread)
{
    return g_hash_table_lookup(timeline->track_of_thread, thread);
}

/* The key by which pieces are read, for a period of this thread that ends at `end`. */
static uint64_t sort_key_of(const struct timeline *timeline, const struct thread *thread, uint64_t end)
{
    return timeline->order == PIECES_BY_THREAD ? thread->record.id : end;
}

/*
 * Estimates the times of a thread's last period. A recording does not say when a thread ended, but its sets
 * say for how long it was counted.
 */
static void place_last_period(const struct timeline *timeline, struct timeline_track *track)
{
    const struct recording_info *info = &timeline->recording->info;
    const struct recording_source *source =
        recording_source(timeline->recording, track->thread->process->source);
    uint64_t end_ns = source_delay_ns(info, source) + source->duration_ns;
    uint64_t duration = (uint64_t)((unsigned __int128)end_ns * info->tsc_hz / NS_PER_SECOND);
    struct piece_span span = pieces_span(timeline->reader, track->thread);
    uint64_t cycles = 0;

    for (guint i = 0; i < track->sets->len; i++)
        cycles += set_cycles(track->sets->pdata[i]);
    /* A thread without pieces began after the last tick. */
    if (span.count == 0)
        span.start = span.end = duration - MIN(cycles, duration);
    track->pieces_left = span.count;
    track->last_start = span.end;
    track->last_end = MAX(span.end, MIN(span.start + cycles, duration));
    track->sort_key = sort_key_of(timeline, track->thread, track->last_end);
}

static int compare_sort_keys(const void *left, const void *right)
{
    uint64_t a = (*(struct timeline_track *const *)left)->sort_key,
             b = (*(struct timeline_track *const *)right)->sort_key;

    return COMPARE(a, b);
}

static void make_tracks(struct timeline *timeline)
{
    const struct recording *recording = timeline->recording;

    for (guint i = 0; i < recording->threads->len; i++) {
        struct timeline_track *track = g_new0(struct timeline_track, 1);

        track->thread = recording->threads->pdata[i];
        track->sets = g_ptr_array_new();
        g_ptr_array_add(timeline->tracks, track);
        g_hash_table_insert(timeline->track_of_thread, recording->threads->pdata[i], track);
    }
    for (guint i = 0; i < recording->sets->len; i++) {
        struct set *set = recording->sets->pdata[i];

        g_ptr_array_add(track_of(timeline, set->thread)->sets, set);
    }
    for (guint i = 0; i < timeline->tracks->len; i++)
        place_last_period(timeline, timeline->tracks->pdata[i]);
    g_ptr_array_sort(timeline->tracks, compare_sort_keys);
}

static void free_track(void *data)
{
    struct timeline_track *track = data;

    g_ptr_array_unref(track->sets);
    g_free(track);
}

struct timeline *timeline_open(const struct recording *recording, const bool *selected,
                               enum piece_order order, GError **error)
{
    g_autoptr(Timeline) timeline = g_new0(struct timeline, 1);

    timeline->recording = recording;
    timeline->order = order;
    timeline->tracks = g_ptr_array_new_with_free_func(free_track);
    timeline->track_of_thread = g_hash_table_new(NULL, NULL);
    timeline->reader = pieces_open(recording, order, error);
    if (!timeline->reader)
        return NULL;
    timeline->partial = partial_counts_new(recording, selected);
    make_tracks(timeline);
    return g_steal_pointer(&timeline);
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    pieces_close(timeline->reader);
    partial_counts_free(timeline->partial);
    g_ptr_array_unref(timeline->tracks);
    g_hash_table_unref(timeline->track_of_thread);
    g_free(timeline);
}

bool timeline_total(struct timeline *timeline, const struct thread *thread, struct gains *total,
                    GError **error)
{
    return partial_counts_total(timeline->partial, track_of(timeline, thread)->sets, total, error);
}

/* Adds a piece's changes to the counters of their functions. Leaves the set of the last change in `set`. */
static bool apply_changes(const struct timeline *timeline, struct stored_piece *piece, const struct set **set,
                          GError **error)
{
    struct change change = {0}, resolved = {0};
    const struct module *module = NULL;
    struct function_counts *counts = NULL;

    while (changes_next(&piece->changes, &change)) {
        if (!module || change.set != resolved.set || change.module != resolved.module) {
            if (!pieces_resolve(timeline->reader, &change, set, &module, error))
                return false;
            resolved = change;
            counts = NULL;
        }
        if (!counts || change.counter - counts->first_counter >= counts->counter_count) {
            counts =
                *set && module ? partial_counts_find(timeline->partial, *set, module, change.counter) : NULL;
            if (!counts)
                continue;
            partial_counts_mark_changed(timeline->partial, counts);
        }
        counts->values[change.counter - counts->first_counter] += change.gain;
    }
    return cursor_check(&piece->changes, "a piece of its intervals", error);
}

static struct thread_period *begin_period(struct timeline *timeline, const struct timeline_track *track,
                                          uint64_t start, uint64_t end)
{
    uint64_t hz = timeline->recording->info.tsc_hz;

    timeline->period = (struct thread_period){
        .thread = track->thread,
        .start_ns = to_nanoseconds(MIN(start, end), hz),
        .end_ns = to_nanoseconds(end, hz),
        .by_clock = track->by_clock,
    };
    return &timeline->period;
}

static const struct thread_period *solve(struct timeline *timeline, struct stored_piece *piece,
                                         GError **error)
{
    const struct recording_piece *record = &piece->record;
    struct timeline_track *track = track_of(timeline, piece->thread);
    const struct set *set = NULL;

    if (!track->is_open && !partial_counts_open(timeline->partial, track->sets, error))
        return NULL;
    track->is_open = true;
    /*
     * The first piece that a tick cut after the clock's pieces starts from zero again: see recording_piece.
     */
    for (guint i = 0; track->by_clock && !record->by_clock && i < track->sets->len; i++)
        partial_counts_restart(timeline->partial, track->sets->pdata[i]);
    /* The function that was running at the last cut may have been left without passing a counter. */
    if (track->running)
        partial_counts_mark_changed(timeline->partial, track->running);
    if (!apply_changes(timeline, piece, &set, error))
        return NULL;
    track->pieces_left--;
    track->by_clock = record->by_clock;
    track->running = set && piece->module
                         ? partial_counts_find(timeline->partial, set, piece->module, record->first_counter)
                         : NULL;

    struct thread_period *period = begin_period(timeline, track, record->start, record->end);
    if (track->running) {
        const struct function *function = track->running->plan->function;

        if (record->block >= function->block_count) {
            fail(error, DBMBPF_ERROR_DAMAGED,
                 "the recording is damaged (an interval ends in no known block); copy or record it again");
            return NULL;
        }
        period->next_module = piece->module;
        period->next_block = &piece->module->notes->blocks[function->first_block + record->block];
    }
    period->gains = partial_counts_take_gains(timeline->partial, track->running, record->block);
    return period;
}

static const struct thread_period *end_track(struct timeline *timeline, const struct timeline_track *track,
                                             GError **error)
{
    struct thread_period *period = begin_period(timeline, track, track->last_start, track->last_end);

    period->is_last = true;
    timeline->ended++;
    if (!track->is_open)
        return partial_counts_total(timeline->partial, track->sets, &period->gains, error) ? period : NULL;
    period->gains = partial_counts_take_rest(timeline->partial, track->sets);
    partial_counts_close(timeline->partial, track->sets);
    return period;
}

/* Whether the track's last period comes before this piece. */
static bool ends_before(const struct timeline *timeline, const struct timeline_track *track,
                        const struct stored_piece *piece)
{
    return track->pieces_left == 0 &&
           track->sort_key < sort_key_of(timeline, piece->thread, piece->record.end);
}

const struct thread_period *timeline_next(struct timeline *timeline, GError **error)
{
    GError *failure = NULL;

    if (timeline->ended == timeline->tracks->len)
        return NULL;
    if (!timeline->next_piece)
        timeline->next_piece = pieces_next(timeline->reader, &failure);
    if (failure) {
        g_propagate_error(error, failure);
        return NULL;
    }

    const struct timeline_track *track = timeline->tracks->pdata[timeline->ended];
    if (!timeline->next_piece || ends_before(timeline, track, timeline->next_piece))
        return end_track(timeline, track, error);
    return solve(timeline, g_steal_pointer(&timeline->next_piece), error);
}

bool timeline_for_each(const struct recording *recording, period_callback *take, void *context,
                       GError **error)
{
    GError *failure = NULL;
    g_autoptr(Timeline) timeline = timeline_open(recording, NULL, PIECES_BY_THREAD, &failure);

    for (const struct thread_period *period; timeline && (period = timeline_next(timeline, &failure));)
        take(context, period);
    if (failure)
        g_propagate_prefixed_error(error, failure, "%s: ", recording->path);
    return !failure;
}
