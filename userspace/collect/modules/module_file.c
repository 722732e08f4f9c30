#include "collect/modules/module_file.h"

#include "collect/modules/debug_search.h"
#include "collect/system/moment.h"
#include "collect/workers/remote_fs.h"
#include "collect/workers/worker.h"

#include <fcntl.h>

/* How long the main thread, which processes are waiting for, waits for a module's facts. */
#define FACTS_PATIENCE NS_PER_SECOND

struct module_files {
    GPtrArray *files;
    GHashTable *by_identity;
    struct module_reader *reader;
    bool is_for_tracing;
    void (*before_opening)(void *data);
    void *data;
};

static void module_file_free(void *data)
{
    struct module_file *file = data;

    image_free(file->image);
    descriptor_close(&file->remote_handle);
    descriptor_close(&file->debug.own);
    descriptor_close(&file->debug.shared);
    g_free(file);
}

struct module_files *module_files_new(bool is_for_tracing)
{
    struct module_files *module_files = g_new0(struct module_files, 1);

    module_files->is_for_tracing = is_for_tracing;
    module_files->reader = module_reader_new();
    module_files->files = g_ptr_array_new_with_free_func(module_file_free);
    module_files->by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return module_files;
}

void module_files_free(struct module_files *module_files)
{
    module_reader_free(module_files->reader);
    g_hash_table_unref(module_files->by_identity);
    g_ptr_array_unref(module_files->files);
    g_free(module_files);
}

void module_files_call_before_opening(struct module_files *module_files, void (*call)(void *data), void *data)
{
    module_files->before_opening = call;
    module_files->data = data;
}

GPtrArray *module_files_all(const struct module_files *module_files)
{
    return module_files->files;
}

/* The runtime has one counter of its own, so only a module with more has twins. */
static bool has_twins(const struct image *image)
{
    struct address_range counters = image_module(image)->counters;

    return counters.end - counters.start > sizeof(uint64_t);
}

const struct module_facts *module_file_facts(const struct module_file *file, uint64_t patience_ns)
{
    module_reading_await(file->reading, MODULE_FACTS, patience_ns);
    return module_reading_facts(file->reading, NULL);
}

/*
 * Returns false if some are still being read. The first pass starts all the readings, and the second waits.
 */
static bool await_facts(const GPtrArray *files)
{
    bool has_all = true;

    for (uint64_t patience_ns = 0; patience_ns <= FACTS_PATIENCE; patience_ns += FACTS_PATIENCE) {
        has_all = true;
        for (guint i = 0; i < files->len; i++) {
            const struct module_file *file = files->pdata[i];

            has_all &= !file || module_reading_await(file->reading, MODULE_FACTS, patience_ns);
        }
    }
    return has_all;
}

static bool allow_exact(const GPtrArray *files, GError **error)
{
    for (guint i = 0; i < files->len; i++) {
        const struct module_file *file = files->pdata[i];

        if (file && file->has_twins)
            return true;
    }
    await_facts(files);
    for (guint i = files->len; i-- > 0;) {
        const struct module_file *file = files->pdata[i];
        const struct module_facts *facts = file ? module_reading_facts(file->reading, NULL) : NULL;

        if (facts && facts->is_notes_only)
            return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                        "%s was built with --dbmbpf=notes, and has no code that counts; rebuild it with "
                        "--dbmbpf=count, or record with --mode sampled",
                        image_label(file->image));
    }
    return true;
}

static bool allow_tracing(const GPtrArray *files, GError **error)
{
    const struct module_file *first = NULL;

    if (!await_facts(files))
        return true;
    for (guint i = 0; i < files->len; i++) {
        const struct module_file *file = files->pdata[i];
        const struct module_facts *facts = file ? module_reading_facts(file->reading, NULL) : NULL;

        if (facts && facts->has_third_body)
            return true;
        first = first ? first : file;
    }
    return !first ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s has no code that traces; rebuild it with --dbmbpf=trace",
                image_label(first->image));
}

bool module_files_allow(const GPtrArray *files, const struct control_request *request, GError **error)
{
    return request->traces ? allow_tracing(files, error) : request->in_bursts || allow_exact(files, error);
}

static struct module_file *open_file(int fd, const char *name, const struct proc *user, GError **error)
{
    bool is_on_remote_fs = remote_fs_holds(fd);
    g_auto(Descriptor) remote_fs = is_on_remote_fs ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    g_auto(Descriptor) copy = is_on_remote_fs ? remote_fs_reopen(remote_fs) : -1;

    if (is_on_remote_fs && copy < 0) {
        fail(error, DBMBPF_ERROR_SYSTEM, "%s: %s", name, remote_fs_strerror(errno));
        return NULL;
    }
    g_auto(Descriptor) root = debug_search_open_root(user);
    const char *inner_name = debug_search_inner_name(root, name);
    struct image *image = module_job_open_image(copy >= 0 ? copy : fd, name, error);
    if (!image)
        return NULL;
    struct module_file file = {
        .image = image,
        .remote_handle = g_steal_fd(&remote_fs),
        .debug.own = debug_search(image_fd(image), root, inner_name),
        .has_twins = has_twins(image),
        .has_markers = image_module(image)->has_markers,
        .uses_counter_base = image_module(image)->uses_counter_base,
    };
    file.debug.shared =
        debug_search_shared(file.debug.own >= 0 ? file.debug.own : image_fd(image), root, inner_name);
    return g_memdup2(&file, sizeof(file));
}

const struct module_file *module_files_add(struct module_files *module_files, int fd, const struct proc *user,
                                           GError **error)
{
    g_autofree char *identity = descriptor_identity(fd);

    if (!identity) {
        fail_errno(error, errno, "cannot read a module's file");
        return NULL;
    }
    struct module_file *file = g_hash_table_lookup(module_files->by_identity, identity);
    if (file)
        return file;
    if (module_files->before_opening)
        module_files->before_opening(module_files->data);

    g_autofree char *name = descriptor_name(fd);
    /* This tells processes apart even if a PID is reused, since the folder in /proc then has a new inode. */
    g_autofree char *process_identity = user ? descriptor_identity(user->directory) : NULL;
    struct module_account *account = module_reader_admit(
        module_files->reader, process_identity ? process_identity : identity, name, error);
    uint64_t start_ns = worker_time_used();
    if (!account)
        return NULL;
    file = open_file(fd, name, user, error);
    /*
     * The time for copying a remote file is not charged. It depends on the server, and has limits of its own.
     */
    if (!remote_fs_holds(fd))
        module_account_charge_opening(account, worker_time_used() - start_ns);
    if (!file)
        return NULL;
    file->number = module_files->files->len + 1;
    file->reading = module_reader_add(module_files->reader, account, file->image, file->debug, error);
    if (!file->reading) {
        module_file_free(file);
        return NULL;
    }
    /* Start on the facts now, since module_files_allow() will wait for them. */
    if (module_files->is_for_tracing)
        module_reading_await(file->reading, MODULE_FACTS, 0);
    g_debug("opened module %u, %s, %s twins and %s markers", file->number, name,
            file->has_twins ? "with" : "without", file->has_markers ? "with" : "without");
    g_ptr_array_add(module_files->files, file);
    g_hash_table_insert(module_files->by_identity, g_steal_pointer(&identity), file);
    return file;
}
