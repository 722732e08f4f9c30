#include "commands/bbv.h"

#include "analysis/bbv/vectors_report.h"
#include "base/progress.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/bbv_folder.h"
#include "commands/printing/print.h"
#include "output/simpoint/bb.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct bbv_job {
    const struct recording *recording;
    const struct vector_selection *selection;
    struct vectors *vectors;
    const char *destination;         /* for messages */
    const struct bbv_folder *folder; /* NULL for standard output */
    GHashTable *file_of_thread;      /* to its struct vector_file; the key is NULL with --global */
    /* A thread's intervals come together, so only one file is open at a time. */
    const struct vector_file *current;
    FILE *stream;
    struct vector_cuts cuts;
    uint64_t long_lines; /* those too long for the SimPoint toolkit */
};

static void add_file(const struct bbv_job *job, struct table *files, const struct thread *thread)
{
    struct vector_file *file = g_new0(struct vector_file, 1);

    file->thread = thread;
    g_ptr_array_add(files->rows, file);
    g_hash_table_insert(job->file_of_thread, (void *)thread, file);
    if (thread)
        g_snprintf(file->name, sizeof file->name, BBV_THREAD_NAME, files->rows->len);
    else
        g_strlcpy(file->name, BBV_GLOBAL_NAME, sizeof file->name);
}

static void name_files(const struct bbv_job *job, struct table *files)
{
    const GPtrArray *threads = vectors_threads(job->vectors);

    if (job->selection->global)
        add_file(job, files, NULL);
    for (guint i = 0; !job->selection->global && i < threads->len; i++)
        add_file(job, files, threads->pdata[i]);
}

/* Always returns false, which ends the output. It sets no error if the reader has only closed its pipe. */
static bool fail_to_write(const struct bbv_job *job, int number, GError **error)
{
    return number != EPIPE && fail_errno(error, number, "cannot write to %s", job->destination);
}

static bool close_stream(struct bbv_job *job, GError **error)
{
    FILE *stream = g_steal_pointer(&job->stream);

    return !stream || (job->folder ? fclose(stream) : fflush(stream)) == 0 ||
           fail_to_write(job, errno, error);
}

static bool open_stream(struct bbv_job *job, const char *name, GError **error)
{
    if (!close_stream(job, error))
        return false;
    job->stream = job->folder ? bbv_folder_create(job->folder, name, error) : stdout;
    return job->stream != NULL;
}

static bool write_vectors(struct bbv_job *job, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);

    for (const struct interval *interval; (interval = vectors_next(job->vectors, error));) {
        struct vector_file *file = g_hash_table_lookup(job->file_of_thread, interval->thread);

        g_assert(file);
        if (file != job->current && !open_stream(job, file->name, error))
            return false;
        job->current = file;
        bb_format(line, interval);
        if (fwrite(line->str, 1, line->len, job->stream) != line->len)
            return fail_to_write(job, errno, error);
        file->intervals++;
        file->instructions += interval->metrics[METRIC_INSTRUCTIONS];
        job->long_lines += line->len > BB_MAX_LINE_BYTES;
        vector_cuts_add(&job->cuts, job->recording, job->selection, interval);
    }
    return !*error && close_stream(job, error);
}

static bool write_map(struct bbv_job *job, GError **error)
{
    g_autoptr(Document) map = vectors_map(job->vectors);

    if (!open_stream(job, BBV_MAP_NAME, error))
        return false;

    int failure = output_write(map, FORMAT_CSV, job->stream);
    return failure ? fail_to_write(job, failure, error) : close_stream(job, error);
}

static bool print_summary(const struct bbv_job *job, struct document *summary, GError **error)
{
    vector_cuts_report(summary, &job->cuts, job->recording, job->selection);
    if (job->long_lines)
        document_add_notice(summary, "long_lines",
                            "Lines of 1 MiB or more, which the SimPoint toolkit cannot read: %" PRIu64
                            ". Use dbmbpf simpoint, or record with a shorter --interval.",
                            job->long_lines);
    if (job->folder)
        return print_document(summary, FORMAT_TABLE, NULL, job->recording->path, error);
    for (guint i = 0; i < summary->notices->len; i++)
        command_say("%s", g_array_index(summary->notices, struct notice, i).text);
    return true;
}

static bool write_all(struct bbv_job *job, const char *path, GError **error)
{
    struct table *files = NULL;
    g_autoptr(Document) summary = vectors_summary(job->recording, job->selection, &files, error);
    g_autoptr(BbvFolder) folder = summary && path ? bbv_folder_open(path, error) : NULL;
    g_autoptr(GHashTable) file_of_thread = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    if (!summary || (path && !folder))
        return false;
    job->destination = path ? path : "standard output";
    job->folder = folder;
    job->file_of_thread = file_of_thread;
    name_files(job, files);
    if (!folder && isatty(STDOUT_FILENO))
        progress_mute();
    if (!write_vectors(job, error) ||
        (folder && !(write_map(job, error) && bbv_folder_commit(folder, error)))) {
        close_stream(job, NULL);
        return !*error;
    }
    return print_summary(job, summary, error);
}

static bool export_vectors(const char *input, const struct vector_selection *selection, const char *folder,
                           GError **error)
{
    g_autoptr(Recording) recording = recording_read(input, error);
    g_autoptr(Vectors) vectors = recording ? vectors_open(recording, selection, error) : NULL;

    if (!vectors)
        return false;

    guint threads = vectors_threads(vectors)->len;
    if (threads == 0)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "%s: no instructions were counted%s, so there are no vectors; see dbmbpf report", input,
                    selection->region ? " in that region" : "");
    if (threads > 1 && !selection->global && !folder)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "%s has vectors of %u threads; give -o DIR for a file each, or --global for all together",
                    input, threads);

    struct bbv_job job = {.recording = recording, .selection = selection, .vectors = vectors};
    return write_all(&job, folder, error);
}

static bool run(char **argv, GError **error)
{
    g_autofree char *output = NULL;
    g_autofree char *region = NULL;
    gboolean global = FALSE;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Write a .bb file for each thread, and " BBV_MAP_NAME ", in this folder", "DIR"},
        {"global", 0, 0, G_OPTION_ARG_NONE, &global, "Put all threads together", NULL},
        {"region", 0, 0, G_OPTION_ARG_FILENAME, &region, "Take only this region, and those inside it",
         "NAME"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary = "Write the basic block vectors of a recording, " RECORDING_DEFAULT_PATH
                   " unless FILE is given, in SimPoint's format.\nWithout -o they go to standard output.",
        .examples = "Examples:\n"
                    "  dbmbpf-cc --dbmbpf=bbv -O2 -g program.c -o program\n"
                    "  dbmbpf record --interval 10M -- ./program\n"
                    "  dbmbpf bbv -o vectors\n"
                    "  dbmbpf bbv --global | gzip > program.bb.gz\n",
        .options = options,
    };
    g_autofree char *path = command_parse_recording(&syntax, argv, error);

    if (!path)
        return false;
    return export_vectors(path, &(struct vector_selection){region, global},
                          g_strcmp0(output, "-") == 0 ? NULL : output, error);
}

int command_bbv(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
