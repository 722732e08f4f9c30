#include "output/backends/backend_trace.h"

#include "analysis/trace/interleave.h"
#include "analysis/trace/trace_notices.h"
#include "output/traces/each_reference.h"

struct trace_feed {
    const struct dbmbpf_backend *backend;
    struct backend_codes *codes;
    const struct join *regions;
    struct traces *traces;
    GArray *references;
    uint64_t instruction; /* the address of the last fetch */
    const char *complaint;
};

static void add(struct trace_feed *feed, struct dbmbpf_reference reference)
{
    g_array_append_val(feed->references, reference);
}

static void add_fetch(void *data, const struct fetch *fetch, uint64_t address)
{
    struct trace_feed *feed = data;

    feed->instruction = address;
    if (feed->backend->wants_fetches)
        add(feed, (struct dbmbpf_reference){address, fetch->length, address, 1, DBMBPF_FETCH, true});
}

static void add_access(void *data, const struct reference *reference, bool writes, uint64_t address,
                       uint64_t count)
{
    struct trace_feed *feed = data;

    add(feed, (struct dbmbpf_reference){
                  .address = reference->is_unknown ? 0 : address,
                  .bytes = count * reference->bytes,
                  .instruction = feed->instruction,
                  .count = reference->shape == SHAPE_COPIED ? 0 : count,
                  .access = writes ? DBMBPF_WRITE : DBMBPF_READ,
                  .has_address = !reference->is_unknown,
              });
}

static bool take_batch(void *data, const struct reference_batch *batch, GError **error)
{
    struct trace_feed *feed = data;
    const struct thread *thread =
        g_array_index(traces_streams(feed->traces), struct trace_stream, batch->stream).thread;
    const struct set *set = traces_set(feed->traces, batch->process, batch->slot);
    const struct owner *owner = set ? feed->regions->owners->chain_of_set[set->index]->owner : NULL;

    g_array_set_size(feed->references, 0);
    for_each_reference(batch, (struct reference_callbacks){add_fetch, add_access}, feed);

    struct dbmbpf_trace trace = {
        .pid = thread->process->pid,
        .tid = thread->record.tid,
        .region = owner ? backend_name(feed->codes, owner->region_name) : "",
        .after_gap = batch->gap == TRACE_AFTER_WINDOW || batch->gap == TRACE_AFTER_LOSS,
        .references = (const struct dbmbpf_reference *)feed->references->data,
        .reference_count = feed->references->len,
    };
    feed->complaint = feed->backend->trace(feed->backend->data, &trace);
    return !feed->complaint || fail(error, DBMBPF_ERROR_SYSTEM, "%s", feed->complaint);
}

bool backend_feed_trace(const struct dbmbpf_backend *backend, struct backend_codes *codes,
                        const struct join *regions, struct document *remarks, const char **complaint,
                        GError **error)
{
    if (!regions->recording->info.has_traces) {
        document_add_notice(remarks, "no_trace",
                            "The backend got no references; for those, build with --dbmbpf=trace and use "
                            "dbmbpf record --trace.");
        return true;
    }

    g_autoptr(Traces) traces = traces_open(regions->recording, error);
    g_autoptr(GArray) references = g_array_new(FALSE, FALSE, sizeof(struct dbmbpf_reference));
    struct trace_feed feed = {backend, codes, regions, traces, references, 0, NULL};
    g_autoptr(Decoder) decoder = decoder_new(take_batch, &feed);

    if (!traces || !decoder_read(decoder, traces, error)) {
        if ((*complaint = feed.complaint))
            g_clear_error(error);
        return feed.complaint != NULL;
    }

    struct trace_totals totals = decoder_totals(decoder);
    return trace_add_notices(remarks, regions->recording, traces, &totals, error);
}
