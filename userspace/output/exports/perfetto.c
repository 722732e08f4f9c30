/*
 * Each region of each thread gets a counter track for each rate. There are no slices, because a recording
 * does not hold when a region was entered.
 *
 * The timeline gives what each thread counted in each period of time. A *step* is such a period, together
 * with any periods of no length beside it, which can have no rate of their own. Each step writes one value to
 * the tracks of the regions that ran in it.
 */
#include "output/exports/perfetto.h"

#include "analysis/bbv/timeline.h"
#include "analysis/bbv/vectors.h"
#include "base/text.h"
#include "output/exports/proto_message.h"

#include <perfetto.pb-c.h>

#define SEQUENCE 1

static const struct {
    enum metric metric;
    const char *unit;
} rates[] = {{METRIC_BYTES, "bytes/s"}, {METRIC_INSTRUCTIONS, "instructions/s"}};

/* The tracks of one region in one thread. */
struct region_series {
    struct key key;
    uint64_t first_track;                  /* the tracks of the other rates have the IDs after it */
    uint64_t amounts[G_N_ELEMENTS(rates)]; /* in the current step */
    bool is_listed;                        /* it is in the writer's `listed` */
};

struct perfetto_writer {
    GString *bytes;
    const struct owners *owners;
    uint64_t track_count;
    GHashTable *tracks; /* the IDs of the tracks of processes and threads */
    struct keyed_list series;
    /* The current step, which has not been written yet: */
    const struct thread *thread;
    uint64_t start_ns;
    uint64_t end_ns;
    GPtrArray *listed; /* the series that ran in this step, or in the one before */
};

static void put_packet(struct perfetto_writer *writer, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;

    packet->sequence = SEQUENCE;
    trace.packet = packet;
    message_append(writer->bytes, &trace.base);
}

/* Returns the track's ID. */
static uint64_t put_track(struct perfetto_writer *writer, Perfetto__Track *track, uint64_t parent)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;

    track->id = ++writer->track_count;
    track->has_parent = parent != 0;
    track->parent = parent;
    packet.track = track;
    put_packet(writer, &packet);
    return track->id;
}

/*
 * Perfetto takes tracks with the same PID or TID for the same task. Those can repeat in a merged recording,
 * so there a substitute is used.
 */
static int32_t unique_id(const struct recording_process *process, uint32_t id, uint32_t substitute)
{
    return (int32_t)(process->source ? substitute : id);
}

static char *name_task(const struct perfetto_writer *writer, const struct recording_process *process,
                       const char *name, uint32_t id)
{
    g_autofree char *long_name =
        g_strdup_printf("%s (%u on %s)", name, id, recording_host(writer->owners->recording, process));

    return text_printable(process->source ? long_name : name);
}

static void put_process(struct perfetto_writer *writer, const struct recording_process *record)
{
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    Perfetto__Process process = PERFETTO__PROCESS__INIT;
    g_autofree char *name = name_task(writer, record, record->name, record->pid);

    process.pid = unique_id(record, record->pid, record->id);
    process.name = name;
    track.process = &process;
    g_hash_table_insert(writer->tracks, (void *)record, GSIZE_TO_POINTER(put_track(writer, &track, 0)));
}

static uint64_t track_of_thread(struct perfetto_writer *writer, const struct thread *recorded)
{
    if (!g_hash_table_contains(writer->tracks, recorded->process))
        put_process(writer, recorded->process);
    if (!g_hash_table_contains(writer->tracks, recorded)) {
        Perfetto__Track track = PERFETTO__TRACK__INIT;
        Perfetto__Thread thread = PERFETTO__THREAD__INIT;
        g_autofree char *name =
            name_task(writer, recorded->process, recorded->record.name, recorded->record.tid);

        thread.pid = unique_id(recorded->process, recorded->process->pid, recorded->process->id);
        thread.tid = unique_id(recorded->process, recorded->record.tid,
                               writer->owners->recording->processes->len + recorded->record.id);
        thread.name = name;
        track.thread = &thread;
        g_hash_table_insert(writer->tracks, (void *)recorded, GSIZE_TO_POINTER(put_track(writer, &track, 0)));
    }
    return GPOINTER_TO_SIZE(g_hash_table_lookup(writer->tracks, recorded));
}

/* Writes a track for each rate, and returns the ID of the first. */
static uint64_t put_counter_tracks(struct perfetto_writer *writer, const struct owner *owner)
{
    uint64_t parent = track_of_thread(writer, owner->thread), first = writer->track_count + 1;
    g_autofree char *region = text_printable(owner->region_name);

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

static void put_value(struct perfetto_writer *writer, uint64_t track, uint64_t time_ns, double value)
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

/*
 * Writes the current step, and starts an empty one at its end. Perfetto shows a value until the next one, so
 * a series that has stopped running gets a 0 before it leaves the list.
 */
static void put_step(struct perfetto_writer *writer)
{
    double seconds = (double)MAX(writer->end_ns - writer->start_ns, 1) / 1e9;

    for (guint i = writer->listed->len; i-- > 0;) {
        struct region_series *series = writer->listed->pdata[i];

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

/* The second step is empty, so it sets all tracks to 0. */
static void put_step_and_silence(struct perfetto_writer *writer)
{
    put_step(writer);
    put_step(writer);
}

/* Makes the current step the one that `period` belongs to, and writes the step before if that is complete. */
static void make_step_hold(struct perfetto_writer *writer, const struct thread_period *period)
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

static void add_gain(struct perfetto_writer *writer, const struct set_gain *gain)
{
    const struct owner_chain *chain = writer->owners->chain_of_set[gain->set->index];

    for (; chain && chain->owner; chain = chain->outer) {
        struct region_series *series = keyed_list_get(&writer->series, KEY((uintptr_t)chain->owner));

        if (!series->first_track)
            series->first_track = put_counter_tracks(writer, chain->owner);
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

    g_autoptr(Join) join = join_new_by(job->recording, "region,thread", error);
    if (!join)
        return false;

    g_autoptr(GHashTable) tracks = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    struct perfetto_writer writer = {.bytes = job->bytes,
                                     .owners = join->owners,
                                     .tracks = tracks,
                                     .series = keyed_list_new(sizeof(struct region_series), g_free),
                                     .listed = listed};

    for (guint i = 0; i < recording->threads->len; i++)
        track_of_thread(&writer, recording->threads->pdata[i]);

    bool done = timeline_for_each(recording, add_period, &writer, error);
    put_step_and_silence(&writer);
    keyed_list_clear(&writer.series);
    export_add_notices(job, join);
    return done;
}
