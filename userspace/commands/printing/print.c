#include "commands/printing/print.h"

#include "base/progress.h"
#include "commands/cli/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* An unfinished recording includes SQLite's log and its index, which lie beside it. */
static bool is_part_of(const char *output, const char *input)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    g_autofree char *real = realpath(input, NULL);
    struct stat destination, source;

    if (!real || stat(output, &destination) != 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *part = g_strconcat(real, suffixes[i], NULL);

        if (stat(part, &source) == 0 && source.st_dev == destination.st_dev &&
            source.st_ino == destination.st_ino)
            return true;
    }
    return false;
}

bool check_output_is_not_input(const char *output, const char *input, GError **error)
{
    return !is_part_of(output, input) ||
           fail(error, DBMBPF_ERROR_USAGE, "writing to %s would destroy %s; give -o another name", output,
                input);
}

static FILE *create(const char *output, const char *input, GError **error)
{
    if (!check_output_is_not_input(output, input, error))
        return NULL;

    FILE *file = fopen(output, "we");
    if (!file)
        fail_errno(error, errno, "cannot write to %s", output);
    return file;
}

bool print_text(const char *text, const char *output, const char *input, GError **error)
{
    FILE *file = create(output, input, error);

    if (!file)
        return false;

    bool written = fputs(text, file) >= 0;
    return (fclose(file) == 0 && written) || fail_errno(error, errno, "cannot write to %s", output);
}

FILE *open_output(const char *output, const char *input, GError **error)
{
    status_line_erase();
    return output && !g_str_equal(output, "-") ? create(output, input, error) : stdout;
}

bool close_output(FILE *file, const char *output, int failure, GError **error)
{
    bool to_file = file != stdout;

    if ((to_file ? fclose(file) : fflush(file)) != 0 && !failure)
        failure = errno;
    return !failure || failure == EPIPE ||
           fail_errno(error, failure, "cannot write to %s", to_file ? output : "standard output");
}

void say_notices(const struct document *document)
{
    for (guint i = 0; i < document->notices->len; i++)
        command_say("%s", g_array_index(document->notices, struct notice, i).text);
}

bool print_document(const struct document *document, enum format format, const char *output,
                    const char *input, GError **error)
{
    FILE *file = open_output(output, input, error);

    if (!file || !close_output(file, output, output_write(document, format, file), error))
        return false;
    if (format == FORMAT_CSV)
        say_notices(document);
    return true;
}

bool print_export(const struct recording *recording, const struct export_format *format, bool without_source,
                  const char *output, GError **error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(Document) remarks = document_new();
    struct export_job job = {
        .recording = recording, .without_source = without_source, .bytes = bytes, .remarks = remarks};
    FILE *file = format->make(&job, error) ? open_output(output, recording->path, error) : NULL;

    if (!file)
        return false;
    if (format->is_unreadable && isatty(fileno(file))) {
        close_output(file, output, 0, NULL);
        return fail(error, DBMBPF_ERROR_USAGE, "--format %s is not for a terminal; give -o FILE",
                    format->name);
    }

    int failure = fwrite(bytes->str, 1, bytes->len, file) == bytes->len ? 0 : errno;
    if (!close_output(file, output, failure, error))
        return false;
    say_notices(remarks);
    return true;
}
