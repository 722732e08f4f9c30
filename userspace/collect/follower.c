#include "collect/follower.h"

#include "collect/probes.h"
#include "collect/tick_table.h"
#include "trace.skel.h"

#include <bpf/bpf.h>

/* A job keeps its process's descriptors open. */
#define MAX_WAITING_JOBS 8

struct follower {
    struct tracer *tracer;
    struct tally *tally;
    int stopping;
    GThreadPool *thread;
    GHashTable *tables; /* from a module_file to whether it has one */
};

static bool load_table(struct follower *follower, const struct module_file *file, GError **error)
{
    if (file->number >= TRACE_MAX_TABLES)
        return fail(error, DBMBPF_ERROR_LIMIT, "there are more than %d modules", TRACE_MAX_TABLES - 1);
    g_autoptr(Image) image = module_file_open(file, error);
    g_autoptr(GArray) ranges = image ? tick_table_build(image, error) : NULL;
    if (!ranges)
        return false;

    __u32 length = ranges->len;
    g_autofree __u32 *indices = g_new(__u32, length);
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
    g_auto(Descriptor) table = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ranges", sizeof(__u32),
                                              sizeof(struct trace_range), length, &options);
    int tables = bpf_map__fd(tracer_programs(follower->tracer)->maps.tables);

    for (__u32 i = 0; i < length; i++)
        indices[i] = i;
    if (table < 0 || bpf_map_update_batch(table, indices, ranges->data, &length, NULL) != 0 ||
        bpf_map_update_elem(tables, &file->number, &table, BPF_ANY) != 0)
        return fail_errno(error, errno, "cannot give the kernel the blocks of %s", image_label(image));
    return true;
}

static bool has_table(struct follower *follower, const struct module_file *file)
{
    g_autoptr(GError) error = NULL;

    if (!g_hash_table_contains(follower->tables, file))
        g_hash_table_insert(follower->tables, (void *)file,
                            GINT_TO_POINTER(load_table(follower, file, &error)));
    if (error)
        tally_add(follower->tally, LOSS_UNTRACED, error->message, 1);
    return g_hash_table_lookup(follower->tables, file) != NULL;
}

bool follower_follow_now(struct follower *follower, const struct followed *process, GError **error)
{
    g_autofree struct trace_process *traced = g_new0(struct trace_process, 1);
    int processes = bpf_map__fd(tracer_programs(follower->tracer)->maps.processes);

    traced->id = process->id;
    traced->thread_word_offset = process->thread_word_offset;
    for (guint i = 0; i < MIN(process->placements->len, TRACE_MAX_MODULES); i++) {
        const struct placement *placement = &g_array_index(process->placements, struct placement, i);
        struct address_range code = image_executable_range(placement->file->image);

        if (has_table(follower, placement->file))
            traced->modules[traced->module_count++] = (struct trace_module){
                .start = placement->bias + code.start,
                .size = (__u32)(code.end - code.start),
                .table = placement->file->number,
            };
    }
    if (process->placements->len > TRACE_MAX_MODULES)
        tally_add(follower->tally, LOSS_UNTRACED,
                  "ticks find blocks in a process's first " G_STRINGIFY(TRACE_MAX_MODULES) " modules only",
                  1);
    /* Tables take time, and after an exec this would describe another program. */
    if (proc_is_gone(process->proc) ||
        bpf_map_update_elem(processes, &process->proc->pidfd, traced, BPF_ANY) == 0 || errno == ENOENT)
        return true;
    return fail_errno(error, errno, "cannot tell the BPF programs about a process");
}

static void attach_probes(struct follower *follower, const struct followed *process, GError **error)
{
    for (guint i = 0; i < process->placements->len && !proc_is_gone(process->proc); i++) {
        const struct module_file *file = g_array_index(process->placements, struct placement, i).file;

        if (file->has_markers && !probes_attach(tracer_probes(follower->tracer), file, error))
            return;
    }
}

static void follow(struct follower *follower, const struct followed *process)
{
    g_autoptr(GError) error = NULL;

    if (g_atomic_int_get(&follower->stopping) || proc_is_gone(process->proc))
        return;
    if (follower_follow_now(follower, process, &error) && process->wants_probes)
        attach_probes(follower, process, &error);
    /* One that is in the middle of its exit is not found. */
    if (error && error->code != DBMBPF_ERROR_NOT_FOUND && !proc_is_gone(process->proc))
        tally_add(follower->tally, LOSS_UNTRACED, error->message, 1);
}

static void run_job(void *job, void *follower)
{
    g_autofree struct followed *process = job;

    follow(follower, process);
    proc_unref(process->proc);
    g_array_unref(process->placements);
}

struct follower *follower_new(struct tracer *tracer, struct tally *tally)
{
    struct follower *follower = g_new(struct follower, 1);

    *follower = (struct follower){
        .tracer = tracer,
        .tally = tally,

        .tables = g_hash_table_new(NULL, NULL),
    };
    follower->thread = g_thread_pool_new(run_job, follower, 1, FALSE, NULL);
    return follower;
}

void follower_free(struct follower *follower)
{
    g_atomic_int_set(&follower->stopping, 1);
    g_thread_pool_free(follower->thread, FALSE, TRUE);
    g_hash_table_unref(follower->tables);
    g_free(follower);
}

bool follower_follow(struct follower *follower, const struct followed *process)
{
    if (g_thread_pool_unprocessed(follower->thread) >= MAX_WAITING_JOBS)
        return false;
    proc_ref(process->proc);
    g_array_ref(process->placements);
    g_thread_pool_push(follower->thread, g_memdup2(process, sizeof(*process)), NULL);
    return true;
}
