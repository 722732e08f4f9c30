#include "commands/printing/bbv_folder.h"

#include "analysis/bbv/vectors_report.h"
#include "commands/printing/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VECTOR_NAMES "^(global|thread-[1-9][0-9]*)\\.bb$"

struct bbv_folder {
    const char *path;
    char *staging;    /* the hidden folder for the new files */
    GPtrArray *stale; /* the paths of an earlier run's vectors */
};

/* Adds the paths of the files in `folder` that are named like vectors. */
static bool list_vectors(const char *folder, GPtrArray *paths, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
    g_autoptr(GRegex) names = g_regex_new(VECTOR_NAMES, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (g_regex_match(names, name, 0, NULL))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    }
    return listing != NULL;
}

static bool file_starts_with(const char *path, const char *prefix)
{
    char start[sizeof VECTORS_MAP_COLUMNS] = "";
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool matches = read(fd, start, sizeof start - 1) > 0 && g_str_has_prefix(start, prefix);
    close(fd);
    return matches;
}

static bool fail_in_the_way(const char *path, GError **error)
{
    return fail(
        error, DBMBPF_ERROR_FOREIGN,
        "%s is in the way, and does not look like the work of dbmbpf bbv; move it, or give -o another "
        "folder",
        path);
}

static bool find_stale(const struct bbv_folder *folder, GError **error)
{
    g_autofree char *map = g_build_filename(folder->path, BBV_MAP_NAME, NULL);
    struct stat status;
    bool has_map = lstat(map, &status) == 0;

    if (has_map && !file_starts_with(map, VECTORS_MAP_COLUMNS))
        return fail_in_the_way(map, error);
    if (!list_vectors(folder->path, folder->stale, error))
        return false;
    for (guint i = 0; i < folder->stale->len; i++) {
        if (!has_map || !file_starts_with(folder->stale->pdata[i], "T:"))
            return fail_in_the_way(folder->stale->pdata[i], error);
    }
    return true;
}

static bool make_staging(struct bbv_folder *folder, GError **error)
{
    g_autofree char *staging = g_build_filename(folder->path, ".dbmbpf-XXXXXX", NULL);

    if (!g_mkdtemp(staging))
        return fail_errno(error, errno, "cannot write in %s", folder->path);
    folder->staging = g_steal_pointer(&staging);
    return true;
}

struct bbv_folder *bbv_folder_open(const char *path, GError **error)
{
    g_autoptr(BbvFolder) folder = g_new0(struct bbv_folder, 1);

    folder->path = path;
    folder->stale = g_ptr_array_new_with_free_func(g_free);
    if (g_mkdir_with_parents(path, 0777) != 0) {
        fail_errno(error, errno, "-o takes a folder, and '%s' cannot be made one", path);
        return NULL;
    }
    return find_stale(folder, error) && make_staging(folder, error) ? g_steal_pointer(&folder) : NULL;
}

void bbv_folder_free(struct bbv_folder *folder)
{
    if (!folder)
        return;
    if (folder->staging)
        remove_folder(folder->staging);
    g_free(folder->staging);
    g_ptr_array_unref(folder->stale);
    g_free(folder);
}

FILE *bbv_folder_create(const struct bbv_folder *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder->staging, name, NULL);
    FILE *file = fopen(path, "wxe");

    if (!file)
        fail_errno(error, errno, "cannot write %s in %s", name, folder->path);
    return file;
}

bool bbv_folder_commit(const struct bbv_folder *folder, GError **error)
{
    g_autoptr(GPtrArray) fresh = g_ptr_array_new_with_free_func(g_free);

    /* The map is moved first, since a later run recognizes the other files as dbmbpf's by it. */
    g_ptr_array_add(fresh, g_build_filename(folder->staging, BBV_MAP_NAME, NULL));
    if (!list_vectors(folder->staging, fresh, error))
        return false;
    for (guint i = 0; i < folder->stale->len; i++) {
        if (unlink(folder->stale->pdata[i]) != 0 && errno != ENOENT)
            return fail_errno(error, errno, "cannot remove %s", (char *)folder->stale->pdata[i]);
    }
    for (guint i = 0; i < fresh->len; i++) {
        g_autofree char *final_path = g_build_filename(folder->path, strrchr(fresh->pdata[i], '/'), NULL);

        if (rename(fresh->pdata[i], final_path) != 0)
            return fail_errno(error, errno, "cannot write %s", final_path);
    }
    return true;
}
