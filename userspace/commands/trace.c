#include "commands/trace.h"

#include "analysis/counts/owners.h"
#include "analysis/trace/interleave.h"
#include "analysis/trace/trace_notices.h"
#include "base/progress.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/print.h"
#include "output/traces/drmemtrace.h"
#include "output/traces/trace_text.h"

#include <inttypes.h>
#include <stdlib.h>

struct trace_job {
    const struct recording *recording;
    struct traces *traces;
    const struct owners *owners;
    const bool *is_chosen;  /* for each set; NULL if all are */
    enum trace_break *gaps; /* for each stream, the worst gap since its last batch that was written */
    uint64_t batches;
    /* The output, which is one of these: */
    struct trace_text *text;
    struct drmemtrace *drmemtrace;
};

static const char *region_of(const struct owners *owners, const struct set *set)
{
    return set ? owners_region_name(owners, set->record.region) : "(unknown)";
}

/* Returns for each set whether it is in one of the regions, or inside one. For g_free(). */
static bool *choose_sets(const struct owners *owners, const char *const *regions, GError **error)
{
    const GPtrArray *sets = owners->recording->sets;
    g_autofree bool *is_chosen = g_new0(bool, sets->len + 1);

    for (; *regions; regions++) {
        bool found = false;

        for (guint i = 0; i < sets->len; i++) {
            const struct set *set = sets->pdata[i];
            bool matches = set->parent && g_str_equal(region_of(owners, set), *regions);

            is_chosen[i] |= matches || (set->parent && is_chosen[set->parent->index]);
            found |= matches;
        }
        if (!found) {
            fail(error, DBMBPF_ERROR_NOT_FOUND, "%s has no region '%s'; dbmbpf report lists those that ran",
                 owners->recording->path, *regions);
            return NULL;
        }
    }
    return g_steal_pointer(&is_chosen);
}

static bool write_batch(void *data, const struct reference_batch *given, GError **error)
{
    struct trace_job *job = data;
    const struct set *set = traces_set(job->traces, given->process, given->slot);
    const struct thread *thread =
        g_array_index(traces_streams(job->traces), struct trace_stream, given->stream).thread;
    struct reference_batch batch = *given;

    batch.gap = MAX(batch.gap, job->gaps[batch.stream]);
    if (job->is_chosen && !(set && job->is_chosen[set->index])) {
        job->gaps[batch.stream] = MAX(batch.gap, TRACE_AFTER_REGION);
        return true;
    }
    job->gaps[batch.stream] = TRACE_UNBROKEN;
    job->batches++;
    if (job->drmemtrace)
        return drmemtrace_write(job->drmemtrace, thread, &batch, error);
    trace_text_write(job->text, thread, region_of(job->owners, set), &batch);
    return !job->text->buffer.failure;
}

/*
 * Decodes the traces to the output, and adds the notices. If text cannot be written, it fails without an
 * error.
 */
static bool decode(struct trace_job *job, struct document *remarks, GError **error)
{
    g_autoptr(Decoder) decoder = decoder_new(write_batch, job);

    if (!decoder_read(decoder, job->traces, error))
        return false;

    struct trace_totals totals = decoder_totals(decoder);
    if (!trace_add_notices(remarks, job->recording, job->traces, &totals, error))
        return false;
    if (job->is_chosen)
        document_add_notice(remarks, "trace_chosen",
                            "That is of the whole recording; only --region was written.");
    if (!job->batches)
        document_add_notice(remarks, "trace_empty", "There was nothing to write.");
    return true;
}

static bool write_text(struct trace_job *job, const char *output, GError **error)
{
    g_autoptr(Document) remarks = document_new();
    g_autofree struct trace_text *text = g_new0(struct trace_text, 1);

    job->text = text;
    text->buffer.file = open_output(output, job->recording->path, error);
    if (!text->buffer.file)
        return false;
    if (text->buffer.file == stdout)
        progress_mute();

    bool expanded = decode(job, remarks, error) || text->buffer.failure;
    write_buffer_flush(&text->buffer);
    if (!close_output(text->buffer.file, output, text->buffer.failure, expanded ? error : NULL) || !expanded)
        return false;
    if (!text->buffer.failure)
        say_notices(remarks);
    return true;
}

static bool write_drmemtrace(struct trace_job *job, const char *folder, GError **error)
{
    g_autoptr(Document) remarks = document_new();
    g_autoptr(Drmemtrace) drmemtrace = drmemtrace_open(folder, job->recording, error);

    job->drmemtrace = drmemtrace;
    if (!drmemtrace || !decode(job, remarks, error) || !drmemtrace_finish(drmemtrace, error))
        return false;
    say_notices(remarks);
    return true;
}

static bool write_trace(const char *path, const char *const *regions, bool as_text, const char *output,
                        GError **error)
{
    const struct grouping grouping = {0};
    g_autoptr(Recording) recording = recording_read(path, error);

    if (!recording)
        return false;

    g_autoptr(Traces) traces = traces_open(recording, error);
    if (!traces) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    g_autoptr(Owners) owners = owners_new(recording, &grouping);
    g_autofree bool *is_chosen = regions ? choose_sets(owners, regions, error) : NULL;
    if (regions && !is_chosen)
        return false;

    g_autofree enum trace_break *gaps = g_new0(enum trace_break, traces_streams(traces)->len);
    struct trace_job job = {
        .recording = recording, .traces = traces, .owners = owners, .is_chosen = is_chosen, .gaps = gaps};
    return as_text ? write_text(&job, output, error) : write_drmemtrace(&job, output, error);
}

static bool run(char **argv, GError **error)
{
    g_auto(GStrv) regions = NULL;
    g_autofree char *format = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"region", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &regions,
         "Only this region, and those inside it; may be repeated", "NAME"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format,
         "text (the default), or drmemtrace for DynamoRIO's tools", "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Write to this file instead of standard output; for drmemtrace, to this new folder", "OUT"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary = "Write every fetch, load and store of a recording from dbmbpf record "
                   "--trace, " RECORDING_DEFAULT_PATH " unless FILE is given.",
        .examples = "Examples:\n"
                    "  dbmbpf trace | head\n"
                    "  dbmbpf trace run.data --region parse -o parse.txt\n"
                    "  dbmbpf trace --format drmemtrace -o traces\n",
        .options = options,
    };
    g_autofree char *path = command_parse_recording(&syntax, argv, error);

    if (!path)
        return false;

    bool as_text = !format || g_str_equal(format, "text");
    if (!as_text && !g_str_equal(format, "drmemtrace"))
        return fail(error, DBMBPF_ERROR_USAGE, "--format takes text or drmemtrace, not '%s'", format);
    if (!as_text && (!output || g_str_equal(output, "-")))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--format drmemtrace writes a file for each thread; give -o FOLDER");
    return write_trace(path, (const char *const *)regions, as_text, output, error);
}

int command_trace(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
