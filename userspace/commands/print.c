#include "commands/print.h"

#include "commands/commands.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A recording that is unfinished has files beside it that are part of it. */
static bool is_part_of(const char *output, const char *input)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    g_autofree char *real = realpath(input, NULL);
    struct stat target, source;

    if (!real || stat(output, &target) != 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *part = g_strconcat(real, suffixes[i], NULL);

        if (stat(part, &source) == 0 && source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return true;
    }
    return false;
}

static FILE *create(const char *output, const char *input, GError **error)
{
    if (is_part_of(output, input)) {
        fail(error, DBMBPF_ERROR_USAGE, "writing to %s would destroy %s; give -o another name", output,
             input);
        return NULL;
    }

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

bool print_document(const struct document *document, enum format format, const char *output,
                    const char *input, GError **error)
{
    bool to_file = output && !g_str_equal(output, "-");
    FILE *file = to_file ? create(output, input, error) : stdout;

    if (!file)
        return false;
    signal(SIGPIPE, SIG_IGN);

    int failure = output_write(document, format, file);
    if (to_file && fclose(file) != 0 && !failure)
        failure = errno;
    if (failure && failure != EPIPE)
        return fail_errno(error, failure, "cannot write to %s", to_file ? output : "standard output");
    for (guint i = 0; format == FORMAT_CSV && i < document->notices->len; i++)
        command_say("%s", g_array_index(document->notices, struct notice, i).text);
    return true;
}
