/* Counter tracks under each thread. There are no slices: a recording does not hold when a region was entered.
 */
#include "analysis/bbv/timeline.h"
#include "analysis/bbv/vectors.h"
#include "base/text.h"
#include "output/export.h"
#include "output/message.h"

#include <perfetto.pb-c.h>

#define SEQUENCE 1

static const struct {
    enum metric metric;
    const char *unit;
} rates[] = {{METRIC_BYTES, "bytes/s"}, {METRIC_INSTRUCTIONS, "instructions/s"}};

/* A region in a thread. */
struct series {
    struct key key;
    uint64_t first_track;                  /* one for each rate */
    uint64_t amounts[G_N_ELEMENTS(rates)]; /* in the step */
    bool is_listed;
};

struct writer {
    GString *bytes;
    const struct scopes *scopes;
    uint64_t track_count;
    GHashTable *tracks; /* of processes and threads */
    struct keyed_list series;
    /* The step that is not written yet, which is one stretch and those of no length beside it: */
    const struct thread *thread;
    uint64_t start_ns;
    uint64_t end_ns;
    GPtrArray *listed; /* the series that have something in it, or had in the one before */
};

static void put_packet(struct writer *writer, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;

    packet->sequence = SEQUENCE;
    trace.packet = packet;
    message_append(writer->bytes, &trace.base);
}

static uint64_t put_track(struct writer *writer, Perfetto__Track *track, uint64_t parent)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;

    track->id = ++writer->track_count;
    track->has_parent = parent != 0;
    track->parent = parent;
    packet.track = track;
    put_packet(writer, &packet);
    return track->id;
}

/* Perfetto takes tracks with one ID for one task, and IDs repeat in a merged recording. */
static int32_t unique_id(const struct recording_process *process, uint32_t id, uint32_t substitute)
{
    return (int32_t)(process->source ? substitute : id);
}

static char *name_task(const struct writer *writer, const struct recording_process *process, const char *name,
                       uint32_t id)
{
    g_autofree char *long_name =
        g_strdup_printf("%s (%u on %s)", name, id, recording_host(writer->scopes->recording, process));

    return text_printable(process->source ? long_name : name);
}

static void put_process(struct writer *writer, const struct recording_process *record)
{
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    Perfetto__Process process = PERFETTO__PROCESS__INIT;
    g_autofree char *name = name_task(writer, record, record->name, record->pid);

    process.pid = unique_id(record, record->pid, record->id);
    process.name = name;
    track.process = &process;
    g_hash_table_insert(writer->tracks, (void *)record, GSIZE_TO_POINTER(put_track(writer, &track, 0)));
}

static uint64_t track_of_thread(struct writer *writer, const struct thread *owner)
{
    if (!g_hash_table_contains(writer->tracks, owner->process))
        put_process(writer, owner->process);
    if (!g_hash_table_contains(writer->tracks, owner)) {
        Perfetto__Track track = PERFETTO__TRACK__INIT;
        Perfetto__Thread thread = PERFETTO__THREAD__INIT;
        g_autofree char *name = name_task(writer, owner->process, owner->record.name, owner->record.tid);

        thread.pid = unique_id(owner->process, owner->process->pid, owner->process->id);
        thread.tid = unique_id(owner->process, owner->record.tid,
                               writer->scopes->recording->processes->len + owner->record.id);
        thread.name = name;
        track.thread = &thread;
        g_hash_table_insert(writer->tracks, (void *)owner, GSIZE_TO_POINTER(put_track(writer, &track, 0)));
    }
    return GPOINTER_TO_SIZE(g_hash_table_lookup(writer->tracks, owner));
}

/* Returns the first. */
static uint64_t put_counter_tracks(struct writer *writer, const struct scope *scope)
{
    uint64_t parent = track_of_thread(writer, scope->thread), first = writer->track_count + 1;
    g_autofree char *region = text_printable(scope->region_name);

    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
        Perfetto__Track track = PERFETTO__TRACK__INIT;
        Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
        g_autofree char *name = g_strconcat(region, " ", rates[i].unit, NULL);

        counter.unit = (char *)rates[i].unit;
        track.name = name;
        track.counter = &counter;
        put_track(writer, &track, parent);
    }
    return first;
}

static void put_value(struct writer *writer, uint64_t track, uint64_t time_ns, double value)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    Perfetto__Event event = PERFETTO__EVENT__INIT;

    event.kind = PERFETTO__EVENT__KIND__COUNTER;
    event.track = track;
    event.value = value;
    packet.has_time_ns = true;
    packet.time_ns = time_ns;
    packet.event = &event;
    put_packet(writer, &packet);
}

/* A value holds until the next, so a series that has fallen silent gets a 0 before it leaves the list. */
static void put_step(struct writer *writer)
{
    double seconds = (double)MAX(writer->end_ns - writer->start_ns, 1) / 1e9;

    for (guint i = writer->listed->len; i-- > 0;) {
        struct series *series = writer->listed->pdata[i];

        series->is_listed = false;
        for (size_t j = 0; j < G_N_ELEMENTS(rates); j++) {
            put_value(writer, series->first_track + j, writer->start_ns,
                      (double)series->amounts[j] / seconds);
            series->is_listed |= series->amounts[j] != 0;
            series->amounts[j] = 0;
        }
        if (!series->is_listed)
            g_ptr_array_remove_index_fast(writer->listed, i);
    }
    writer->start_ns = writer->end_ns = MAX(writer->end_ns, writer->start_ns + 1);
}

static void put_step_and_silence(struct writer *writer)
{
    put_step(writer);
    put_step(writer);
}

static void make_step_hold(struct writer *writer, const struct thread_period *period)
{
    if (period->thread != writer->thread) {
        put_step_and_silence(writer);
        writer->thread = period->thread;
        writer->start_ns = writer->end_ns = period->start_ns;
    }
    if (period->end_ns <= MAX(period->start_ns, writer->end_ns))
        return;
    if (writer->end_ns > writer->start_ns && period->start_ns > writer->end_ns)
        put_step_and_silence(writer);
    else if (writer->end_ns > writer->start_ns)
        put_step(writer);
    writer->start_ns = MAX(period->start_ns, writer->start_ns);
    writer->end_ns = period->end_ns;
}

static void add_gain(struct writer *writer, const struct set_gain *gain)
{
    const struct batch *batch = writer->scopes->batch_of_set[gain->set->index];

    for (; batch && batch->scope; batch = batch->outer) {
        struct series *series = keyed_list_get(&writer->series, KEY((uintptr_t)batch->scope));

        if (!series->first_track)
            series->first_track = put_counter_tracks(writer, batch->scope);
        if (!series->is_listed)
            g_ptr_array_add(writer->listed, series);
        series->is_listed = true;
        for (size_t i = 0; i < G_N_ELEMENTS(rates); i++)
            series->amounts[i] += gain->metrics[rates[i].metric];
    }
}

static void add_period(void *writer, const struct thread_period *period)
{
    make_step_hold(writer, period);
    for (size_t i = 0; i < period->gains.set_count; i++)
        add_gain(writer, &period->gains.sets[i]);
}

bool export_perfetto(struct export_job *job, GError **error)
{
    const struct recording *recording = job->recording;

    if (!vectors_are_recorded(recording) || recording->lacks_twins)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "%s has no counts over time; record a build with twins in exact mode, without --every",
                    recording->path);

    g_autoptr(Join) join = export_join(job, "region,thread", error);
    if (!join)
        return false;

    g_autoptr(GHashTable) tracks = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    struct writer writer = {.bytes = job->bytes,
                            .scopes = join->scopes,
                            .tracks = tracks,
                            .series = keyed_list_new(sizeof(struct series), g_free),
                            .listed = listed};

    for (guint i = 0; i < recording->threads->len; i++)
        track_of_thread(&writer, recording->threads->pdata[i]);

    bool done = timeline_for_each(recording, add_period, &writer, error);
    put_step_and_silence(&writer);
    keyed_list_clear(&writer.series);
    export_add_notices(job, join);
    return done;
}
