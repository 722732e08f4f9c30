#include "collect/code_files.h"

#include "collect/served.h"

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
    struct tally *tally;
    GHashTable *unread; /* what the tally has been told */
    char *first_unread;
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

struct code_files *code_files_new(struct catalogue *catalogue, struct tally *tally)
{
    struct code_files *files = g_new(struct code_files, 1);

    *files = (struct code_files){
        .catalogue = catalogue,
        .tally = tally,
        .unread = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .verdicts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_free),
    };
    return files;
}

void code_files_free(struct code_files *files)
{
    g_hash_table_unref(files->verdicts);
    g_hash_table_unref(files->kept);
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

/* Goes by errno. A mapping that is gone, or that is of a device, is no loss. */
static void note_unread(struct code_files *files, int handle)
{
    int number = errno;

    if (handle < 0 || number == EINVAL || g_hash_table_size(files->unread) >= MAX_VERDICTS)
        return;
    g_autofree char *name = descriptor_name(handle);
    char *detail = g_strdup_printf("%s: %s", name, served_strerror(number));
    if (!files->first_unread)
        files->first_unread = g_strdup(detail);
    if (g_hash_table_add(files->unread, detail))
        tally_add(files->tally, LOSS_UNREAD_FILE, detail, 1);
}

bool code_files_is_annotated(struct code_files *files, int handle)
{
    g_autofree char *identity = descriptor_identity(handle);
    void *verdict = NULL;

    if (identity && g_hash_table_lookup_extended(files->verdicts, identity, NULL, &verdict))
        return verdict != NULL;
    int is_annotated = identity ? served_has_notes(handle) : -1;
    if (is_annotated < 0) {
        note_unread(files, handle);
        return false;
    }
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
    /* A file that is past one process's budget may be within another's. */
    g_autofree char *own_identity = g_strdup_printf("%s for %d", identity, user ? user->pid : 0);
    if ((file = g_hash_table_lookup(files->kept, own_identity)))
        return file;
    bool is_annotated = code_files_is_annotated(files, handle);
    if (!is_annotated && g_hash_table_size(files->kept) >= MAX_KEPT)
        return NULL;
    /* The catalogue makes its own copy. */
    bool needs_no_fd = is_annotated && served_is(handle);
    g_auto(Descriptor) fd = needs_no_fd ? -1 : served_reopen(handle);
    if (fd < 0 && is_annotated && !needs_no_fd)
        note_unread(files, handle);
    if (fd < 0 && !needs_no_fd && errno != EFBIG)
        return NULL;

    file = g_new(struct code_file, 1);
    *file = (struct code_file){.name = descriptor_name(handle), .fd = -1, .debug_fd = -1};
    if (is_annotated)
        file->module = catalogue_add(files->catalogue, needs_no_fd ? handle : fd, user, &file->refusal);
    if (!file->module && fd >= 0 && files->descriptors < sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE) {
        file->debug_fd = module_file_find_debug(fd, file->name, user);
        file->fd = g_steal_fd(&fd);
        files->descriptors += 1 + (file->debug_fd >= 0);
    }
    bool is_past_limit = g_error_matches(file->refusal, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT);
    g_hash_table_insert(files->kept,
                        is_past_limit ? g_steal_pointer(&own_identity) : g_steal_pointer(&identity), file);
    return file;
}
