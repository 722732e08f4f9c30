#include "commands/inspect.h"

#include "analysis/report/inspection.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/print.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct inspect_request {
    const char *path;
    const char *function;
    const char *section;
    enum format format;
    const char *output;
};

static struct image *open_image(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0) {
        fail_errno(error, errno, "cannot open %s", path);
        return NULL;
    }

    struct image *image = image_open(fd, path, error);
    close(fd);
    return image;
}

static bool inspect(const struct inspect_request *request, GError **error)
{
    g_autoptr(Image) image = open_image(request->path, error);
    g_autoptr(Inspection) inspection = image ? inspection_new(image, request->function, error) : NULL;

    if (!inspection)
        return false;

    struct document *document = inspection_document(inspection);
    if (request->section && !document_keep_table(document, request->section, error))
        return false;
    return print_document(document, request->format, request->output, request->path, error);
}

static bool run(char **argv, GError **error)
{
    g_autofree char *function = NULL;
    g_autofree char *section = NULL;
    g_autofree char *format = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"function", 0, 0, G_OPTION_ARG_FILENAME, &function,
         "Only this function, by symbol or demangled name", "NAME"},
        {"section", 0, 0, G_OPTION_ARG_FILENAME, &section,
         "Only summary, regions, functions, uncounted or blocks (default: all, but blocks in CSV)",
         "SECTION"},
        FORMAT_OPTION(&format),
        OUTPUT_OPTION(&output),
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "BINARY",
        .summary = "Show what dbmbpf-cc noted in an executable or shared library, without running it.",
        .examples = "Examples:\n"
                    "  dbmbpf inspect ./service --section regions\n"
                    "  dbmbpf inspect ./service --section uncounted\n"
                    "  dbmbpf inspect ./service --function main --format csv\n",
        .options = options,
    };
    g_auto(GStrv) files = command_parse(&syntax, argv, error);

    if (!files)
        return false;
    if (g_strv_length(files) != 1)
        return fail(error, DBMBPF_ERROR_USAGE, "inspect takes one executable or shared library");

    struct inspect_request request = {
        .path = files[0], .function = function, .section = section, .output = output};
    if (!format_parse(format ? format : "table", &request.format, error))
        return false;
    if (!section && request.format == FORMAT_CSV)
        request.section = INSPECTION_BLOCKS;
    return inspect(&request, error);
}

int command_inspect(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
