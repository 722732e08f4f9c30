#include "collect/code_files.h"

#include <fcntl.h>

/* Past this, the answers are forgotten and found anew. */
#define MAX_VERDICTS 65536
/* Past this, code is shown as that of an unknown file. */
#define MAX_KEPT 16384
/* The share of the collector's descriptors that is for finding functions in plain files. */
#define DESCRIPTOR_SHARE 8

struct code_files {
    struct catalogue *catalogue;
    GHashTable *verdicts; /* by identity, like the next */
    GHashTable *kept;
    unsigned descriptors;
};

static void code_file_free(void *data)
{
    struct code_file *file = data;

    g_free(file->name);
    descriptor_close(&file->fd);
    descriptor_close(&file->debug_fd);
    g_clear_error(&file->refusal);
    g_free(file);
}

struct code_files *code_files_new(struct catalogue *catalogue)
{
    struct code_files *files = g_new(struct code_files, 1);

    *files = (struct code_files){
        .catalogue = catalogue,
        .verdicts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_free),
    };
    return files;
}

void code_files_free(struct code_files *files)
{
    g_hash_table_unref(files->verdicts);
    g_hash_table_unref(files->kept);
    g_free(files);
}

unsigned code_files_descriptors(const struct code_files *files)
{
    return files->descriptors;
}

bool code_files_is_annotated(struct code_files *files, int handle)
{
    g_autofree char *identity = descriptor_identity(handle);
    void *verdict = NULL;

    if (!identity || g_hash_table_lookup_extended(files->verdicts, identity, NULL, &verdict))
        return verdict != NULL;
    g_auto(Descriptor) fd = descriptor_reopen(handle, O_RDONLY);
    if (fd < 0)
        return false;

    bool is_annotated = image_has_notes(fd);
    if (g_hash_table_size(files->verdicts) >= MAX_VERDICTS)
        g_hash_table_remove_all(files->verdicts);
    g_hash_table_insert(files->verdicts, g_steal_pointer(&identity), GINT_TO_POINTER(is_annotated));
    return is_annotated;
}

const struct code_file *code_files_keep(struct code_files *files, int handle, const struct proc *user)
{
    g_autofree char *identity = descriptor_identity(handle);
    struct code_file *file = identity ? g_hash_table_lookup(files->kept, identity) : NULL;

    if (file || !identity)
        return file;
    bool is_annotated = code_files_is_annotated(files, handle);
    g_auto(Descriptor) fd = descriptor_reopen(handle, O_RDONLY);
    if (fd < 0 || (!is_annotated && g_hash_table_size(files->kept) >= MAX_KEPT))
        return NULL;

    file = g_new(struct code_file, 1);
    *file = (struct code_file){.name = descriptor_name(fd), .fd = -1, .debug_fd = -1};
    if (is_annotated)
        file->module = catalogue_add(files->catalogue, fd, user, &file->refusal);
    if (!file->module && files->descriptors < sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE) {
        file->debug_fd = module_file_find_debug(fd, user);
        file->fd = g_steal_fd(&fd);
        files->descriptors += 1 + (file->debug_fd >= 0);
    }
    g_hash_table_insert(files->kept, g_steal_pointer(&identity), file);
    return file;
}
