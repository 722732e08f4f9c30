/* The drain, as the main thread and the store see it. */
#include "collect/arena_file.h"
#include "collect/drain_parts.h"

struct haul haul_start(uint32_t process)
{
    return (struct haul){process, g_array_new(FALSE, FALSE, sizeof(struct hauled_load)),
                         g_array_new(FALSE, FALSE, sizeof(struct hauled_stream)),
                         g_ptr_array_new_with_free_func(frame_free)};
}

void haul_clear(struct haul *haul)
{
    g_clear_pointer(&haul->loads, g_array_unref);
    g_clear_pointer(&haul->streams, g_array_unref);
    g_clear_pointer(&haul->frames, g_ptr_array_unref);
}

static struct tap *find_tap(const struct drain *drain, uint32_t process)
{
    return g_hash_table_lookup(drain->taps, GUINT_TO_POINTER(process));
}

/* The process is waiting for its answer, so the module has not run at its new place yet. */
static void note_load(struct drain *drain, struct tap *tap, uint32_t index, const struct module_file *file)
{
    uint64_t *known = &g_array_index(tap->controls, uint64_t, index);
    uint64_t control = arena_read_module(tap->arena, index).control;
    struct hauled_load load = {
        file, {tap->process, index, 0, control - image_module(file->image)->control, *known ? __rdtsc() : 0}};

    if (!control || control == *known)
        return;
    *known = control;
    g_array_append_val(tap->haul.loads, load);
    if (drain->sink)
        g_array_append_val(drain->unsent, load);
}

void drain_follow(struct drain *drain, const struct sighting *process)
{
    DRAIN_LOCKED(drain);
    struct tap *tap = find_tap(drain, process->id);

    if (process->arena < 0)
        return;
    if (!tap)
        g_hash_table_insert(drain->taps, GUINT_TO_POINTER(process->id), tap = tap_new(process->id));
    tap->arena = process->arena;
    g_array_set_size(tap->controls, process->files->len);
    for (guint i = 0; i < process->files->len; i++) {
        if (process->files->pdata[i])
            note_load(drain, tap, i, process->files->pdata[i]);
    }
}

void drain_note_end(struct drain *drain, uint32_t process)
{
    DRAIN_LOCKED(drain);
    struct tap *tap = find_tap(drain, process);

    if (tap)
        tap->is_ending = true;
    g_cond_signal(&drain->news);
}

void drain_note_leaving(struct drain *drain)
{
    DRAIN_LOCKED(drain);
    drain->is_leaving = true;
}

bool drain_has_backlog(struct drain *drain)
{
    DRAIN_LOCKED(drain);
    return packer_total(drain->packer) - drain->hauled >= drain->batch;
}

bool drain_is_full(struct drain *drain)
{
    DRAIN_LOCKED(drain);
    return drain->has_stopped && !drain->failure;
}

bool drain_check(struct drain *drain, GError **error)
{
    DRAIN_LOCKED(drain);
    if (drain->failure)
        g_propagate_error(error, g_error_copy(drain->failure));
    return !drain->failure;
}

static bool has_later_file(const GArray *loads, uint32_t file_count)
{
    for (guint i = 0; i < loads->len; i++) {
        if (g_array_index(loads, struct hauled_load, i).file->number > file_count)
            return true;
    }
    return false;
}

struct haul drain_haul(struct drain *drain, uint32_t process, uint32_t file_count)
{
    DRAIN_LOCKED(drain);
    struct haul haul = haul_start(process);
    struct tap *tap = find_tap(drain, process);

    if (!tap || has_later_file(tap->haul.loads, file_count))
        return haul;
    g_array_append_vals(haul.loads, tap->haul.loads->data, tap->haul.loads->len);
    g_array_set_size(tap->haul.loads, 0);
    g_array_append_vals(haul.streams, tap->haul.streams->data, tap->haul.streams->len);
    for (GPtrArray *kept = tap->haul.frames; kept->len && packer_has_packed(drain->packer, kept->pdata[0]);) {
        struct frame *frame = g_ptr_array_steal_index(kept, 0);

        drain->hauled += frame->record.stored;
        g_ptr_array_add(haul.frames, frame);
    }
    return haul;
}

/* Only the store touches a tap that has ended. */
static struct tap *await_end(struct drain *drain, uint32_t process)
{
    DRAIN_LOCKED(drain);
    struct tap *tap = find_tap(drain, process);

    while (tap && !tap->has_ended)
        g_cond_wait(&drain->ended, &drain->lock);
    return tap;
}

struct haul drain_last_haul(struct drain *drain, uint32_t process)
{
    drain_note_end(drain, process);
    const struct tap *tap = await_end(drain, process);

    for (guint i = 0; tap && i < tap->haul.frames->len; i++)
        packer_wait(drain->packer, tap->haul.frames->pdata[i]);
    struct haul haul = drain_haul(drain, process, UINT32_MAX);

    DRAIN_LOCKED(drain);
    g_hash_table_remove(drain->taps, GUINT_TO_POINTER(process));
    return haul;
}

void haul_store(const struct haul *haul, struct ledger *ledger, const struct history *history)
{
    g_autoptr(GHashTable) stored = g_hash_table_new(NULL, NULL);
    uint64_t gaps = 0;

    for (guint i = 0; i < haul->loads->len; i++) {
        struct hauled_load load = g_array_index(haul->loads, struct hauled_load, i);

        load.record.module = ledger_module(ledger, load.file->number);
        if (load.record.module)
            recording_add_load(ledger->writer, &load.record);
    }
    for (guint i = 0; i < haul->streams->len; i++) {
        const struct hauled_stream *stream = &g_array_index(haul->streams, struct hauled_stream, i);
        uint32_t thread = history_thread(history, stream->owner);

        /* It has none only if the arena's table was overwritten. */
        if (thread && g_hash_table_add(stored, GUINT_TO_POINTER(stream->id)))
            recording_put_stream(ledger->writer, stream->id, thread, stream->gaps);
        gaps += stream->gaps;
    }
    for (guint i = 0; i < haul->frames->len; i++) {
        const struct frame *frame = haul->frames->pdata[i];

        if (g_hash_table_contains(stored, GUINT_TO_POINTER(frame->record.stream)))
            recording_add_frame(ledger->writer, &frame->record, frame->data);
        else
            tally_add(ledger->tally, LOSS_TRACE_DAMAGED, NULL, 1);
        ledger->traces.stored_bytes += frame->record.stored;
    }
    recording_put_loss(ledger->writer, haul->process, LOSS_TRACE_GAPS, NULL, gaps);
    ledger->traces.has_gaps |= gaps != 0;
}
