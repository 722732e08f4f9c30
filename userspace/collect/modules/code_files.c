#include "collect/modules/code_files.h"

#include "collect/modules/debug_search.h"
#include "collect/workers/remote_fs.h"

#include <fcntl.h>

/* Past this many answers of code_files_is_annotated(), they are forgotten and found anew. */
#define MAX_REMEMBERED 65536
/* Past this many files, further plain code is shown as that of an unknown file. */
#define MAX_KEPT 16384
/* Plain files are kept open only until they take this fraction of the collector's descriptors. */
#define DESCRIPTOR_SHARE 8

struct code_files {
    struct module_files *module_files;
    GHashTable *is_annotated_cache; /* by descriptor_identity() */
    GHashTable *kept;               /* struct code_file, likewise */
    GHashTable *roots;              /* descriptors of the processes' root folders, by mount and inode */
    unsigned descriptors;
    struct loss_counts *loss_counts;
    GHashTable *unread; /* the details of the LOSS_UNREAD_FILE that have been counted */
    char *first_unread;
};

static void code_file_free(void *data)
{
    struct code_file *file = data;

    g_free(file->name);
    descriptor_close(&file->fd);
    g_clear_error(&file->refusal);
    g_free(file);
}

static void close_root(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

struct code_files *code_files_new(struct module_files *module_files, struct loss_counts *loss_counts)
{
    struct code_files *files = g_new(struct code_files, 1);

    *files = (struct code_files){
        .module_files = module_files,
        .loss_counts = loss_counts,
        .unread = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .is_annotated_cache = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .roots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_root),
        .kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_free),
    };
    return files;
}

void code_files_free(struct code_files *files)
{
    g_hash_table_unref(files->is_annotated_cache);
    g_hash_table_unref(files->kept);
    g_hash_table_unref(files->roots);
    g_hash_table_unref(files->unread);
    g_free(files->first_unread);
    g_free(files);
}

unsigned code_files_descriptors(const struct code_files *files)
{
    return files->descriptors;
}

const char *code_files_first_unread(const struct code_files *files)
{
    return files->first_unread;
}

/*
 * Counts a loss for a file that could not be read because of errno. It is no loss if the mapping is gone (no
 * handle), or is of a device (EINVAL).
 */
static void note_unread(struct code_files *files, int handle)
{
    int number = errno;

    if (handle < 0 || number == EINVAL || g_hash_table_size(files->unread) >= MAX_REMEMBERED)
        return;
    g_autofree char *name = descriptor_name(handle);
    char *detail = g_strdup_printf("%s: %s", name, remote_fs_strerror(number));
    if (!files->first_unread)
        files->first_unread = g_strdup(detail);
    if (g_hash_table_add(files->unread, detail))
        loss_counts_add(files->loss_counts, LOSS_UNREAD_FILE, detail, 1);
}

bool code_files_is_annotated(struct code_files *files, int handle)
{
    g_autofree char *identity = descriptor_identity(handle);
    void *cached = NULL;

    if (identity && g_hash_table_lookup_extended(files->is_annotated_cache, identity, NULL, &cached))
        return cached != NULL;
    int is_annotated = identity ? remote_fs_has_notes(handle) : -1;
    if (is_annotated < 0) {
        note_unread(files, handle);
        return false;
    }
    if (g_hash_table_size(files->is_annotated_cache) >= MAX_REMEMBERED)
        g_hash_table_remove_all(files->is_annotated_cache);
    g_hash_table_insert(files->is_annotated_cache, g_steal_pointer(&identity), GINT_TO_POINTER(is_annotated));
    return is_annotated;
}

/*
 * Returns a descriptor of the process's root folder, or -1. Most processes have the same root, and share one.
 */
static int keep_root(struct code_files *files, const struct proc *user)
{
    g_auto(Descriptor) root = debug_search_open_root(user);
    struct statx status;

    if (root < 0 ||
        statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &status) != 0)
        return -1;
    g_autofree char *key = g_strdup_printf("%llu %llu", status.stx_mnt_id, status.stx_ino);
    if (!g_hash_table_contains(files->roots, key)) {
        g_hash_table_insert(files->roots, g_strdup(key), GINT_TO_POINTER(g_steal_fd(&root)));
        files->descriptors++;
    }
    return GPOINTER_TO_INT(g_hash_table_lookup(files->roots, key));
}

const struct code_file *code_files_keep(struct code_files *files, int handle, const struct proc *user)
{
    g_autofree char *identity = descriptor_identity(handle);
    struct code_file *file = identity ? g_hash_table_lookup(files->kept, identity) : NULL;

    if (file || !identity)
        return file;
    /*
     * A module that is past one process's budget may be within another's, so such a refusal is kept by
     * process.
     */
    g_autofree char *own_identity = g_strdup_printf("%s for %d", identity, user ? user->pid : 0);
    if ((file = g_hash_table_lookup(files->kept, own_identity)))
        return file;
    bool is_annotated = code_files_is_annotated(files, handle);
    if (!is_annotated && g_hash_table_size(files->kept) >= MAX_KEPT)
        return NULL;
    /* module_files_add() makes its own copy of a remote file. */
    bool needs_no_fd = is_annotated && remote_fs_holds(handle);
    g_auto(Descriptor) fd = needs_no_fd ? -1 : remote_fs_reopen(handle);
    if (fd < 0 && is_annotated && !needs_no_fd)
        note_unread(files, handle);
    if (fd < 0 && !needs_no_fd && errno != EFBIG)
        return NULL;

    file = g_new(struct code_file, 1);
    *file = (struct code_file){.name = descriptor_name(handle), .fd = -1, .root = -1};
    if (is_annotated)
        file->module = module_files_add(files->module_files, needs_no_fd ? handle : fd, user, &file->refusal);
    if (!file->module && fd >= 0 && files->descriptors < sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE) {
        file->root = keep_root(files, user);
        file->inner_name = debug_search_inner_name(file->root, file->name);
        file->fd = g_steal_fd(&fd);
        files->descriptors++;
    }
    bool is_past_limit = g_error_matches(file->refusal, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT);
    g_hash_table_insert(files->kept,
                        is_past_limit ? g_steal_pointer(&own_identity) : g_steal_pointer(&identity), file);
    return file;
}
