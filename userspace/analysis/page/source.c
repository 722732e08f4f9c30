#include "analysis/page/source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_named_as_source(const char *path)
{
    static const char *const endings[] = {".c",   ".h",   ".cc",  ".hh",  ".cpp", ".hpp", ".cxx",
                                          ".hxx", ".c++", ".h++", ".C",   ".H",   ".inc", ".inl",
                                          ".ipp", ".tcc", ".tpp", ".def", ".y",   ".l",   NULL};
    const char *ending = strrchr(path, '.');

    /* The headers of C++'s library have no ending. */
    return (ending && g_strv_contains(endings, ending)) || g_str_has_prefix(path, "/usr/include/");
}

/*
 * Returns the real path, or NULL. A relative name is tried in the working directory, then beside the module,
 * and then in the folder above that.
 */
static char *locate(const struct module *module, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(module->path);
    g_autofree char *beside = g_build_filename(folder, name, NULL);
    g_autofree char *above = g_build_filename(folder, "..", name, NULL);
    char *path = realpath(name, NULL);

    if (path || g_path_is_absolute(name))
        return path;
    path = realpath(beside, NULL);
    return path ? path : realpath(above, NULL);
}

static bool has_line(const char *text, uint32_t number)
{
    for (uint32_t line = 1; text && line < number; line++) {
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
    return text && *text;
}

static bool is_newer_than_build(const struct stat *file, const struct recording *recording,
                                const struct module *module)
{
    struct stat program;

    return file->st_mtime > recording->info.started_us / G_USEC_PER_SEC ||
           (stat(module->path, &program) == 0 && file->st_mtime > program.st_mtime);
}

/* This and load() return why the file cannot be shown, or NULL. */
static const char *check_file(const char *path, struct stat *file, size_t budget)
{
    if (!path || stat(path, file) != 0)
        return "The file was not found. Make the report where the sources are.";
    if (!S_ISREG(file->st_mode) || !is_named_as_source(path))
        return "It is not a C or C++ source file, so it was not read.";
    if (file->st_size > SOURCE_MAX_BYTES)
        return "The file is larger than 64 MiB, so it was not read.";
    return (size_t)file->st_size > budget ? "Too much source had been read before this file." : NULL;
}

static const char *load(struct source_text *source, uint32_t last_line)
{
    g_autofree char *text = NULL;
    size_t size = 0;

    if (!g_file_get_contents(source->path, &text, &size, NULL))
        return "The file could not be read.";
    if (strlen(text) != size)
        return "The file is not text.";
    if (!has_line(text, last_line))
        return "The file is shorter than the one that was compiled.";
    source->text = g_steal_pointer(&text);
    return NULL;
}

struct source_text source_read(const struct recording *recording, const struct module *module,
                               const char *name, uint32_t last_line, size_t *budget)
{
    struct source_text source = {.path = locate(module, name)};
    struct stat file = {0};

    if ((source.remark = check_file(source.path, &file, *budget)))
        return source;
    *budget -= (size_t)file.st_size;
    source.remark = load(&source, last_line);
    if (source.text && is_newer_than_build(&file, recording, module))
        source.remark = "The file is newer than the program, so its lines may have moved.";
    return source;
}

void source_clear(struct source_text *source)
{
    free(source->path);
    g_free(source->text);
}
