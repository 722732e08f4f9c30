#include "collect/tracer.h"

#include "collect/probes.h"
#include "collect/uprobe_link.h"
#include "trace.skel.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

struct tracer {
    struct trace_bpf *programs;
    struct probes *probes;
    struct tally *tally;
    struct cpu_events *events;
    GHashTable *tabled; /* every module_file that has gone to the loader */
    GThreadPool *table_loader;
    GThreadPool *link_closers;
    bool odd; /* which map is being counted in */
    uint64_t tallied[TRACE_LOSS_COUNT];
};

static int log_for_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN)
        g_logv("libbpf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

static void close_link(void *link, void *unused G_GNUC_UNUSED)
{
    bpf_link__destroy(link);
}

/* Ticks in a module that has no table keep their addresses, and the resolver finds their blocks. */
static void load_table(void *module, void *data)
{
    const struct module_file *file = module;
    const struct tracer *tracer = data;
    const struct module_facts *facts = module_file_facts(file, MODULE_WAIT_FOR_GOOD);
    const GArray *ranges = facts ? facts->tick_table : NULL;

    if (!ranges || !ranges->len)
        return;
    __u32 length = ranges->len;
    g_autofree __u32 *indices = g_new(__u32, length);
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
    g_auto(Descriptor) table = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ranges", sizeof(__u32),
                                              sizeof(struct trace_range), length, &options);

    for (__u32 i = 0; i < length; i++)
        indices[i] = i;
    if (table >= 0 && bpf_map_update_batch(table, indices, ranges->data, &length, NULL) == 0)
        bpf_map_update_elem(bpf_map__fd(tracer->programs->maps.tables), &file->number, &table, BPF_ANY);
}

static bool load(struct tracer *tracer, enum member_scope scope, uint64_t cgroup_id)
{
    struct trace_bpf *programs = tracer->programs = trace_bpf__open();
    struct stat pid_namespace;

    if (!programs || stat("/proc/self/ns/pid", &pid_namespace) != 0)
        return false;
    programs->rodata->scope = scope;
    programs->rodata->cgroup_id = cgroup_id;
    programs->rodata->pid_namespace = (__u32)pid_namespace.st_ino;
    bpf_program__set_autoload(programs->progs.on_move, scope == MEMBERS_CGROUP);
    bpf_program__set_autoattach(programs->progs.on_thread, false);
    uprobe_link_prepare(programs->progs.on_region);
    if (trace_bpf__load(programs) != 0 || trace_bpf__attach(programs) != 0)
        return false;
    tracer->probes = probes_new(programs);
    tracer->events = cpu_events_new(programs, tracer->tally);
    return tracer->events != NULL;
}

struct tracer *tracer_new(enum member_scope scope, uint64_t cgroup_id, struct tally *tally, GError **error)
{
    struct tracer *tracer = g_new0(struct tracer, 1);

    libbpf_set_print(log_for_libbpf);
    tracer->tally = tally;
    tracer->tabled = g_hash_table_new(NULL, NULL);
    tracer->table_loader = g_thread_pool_new(load_table, tracer, 1, FALSE, NULL);
    tracer->link_closers = g_thread_pool_new(close_link, NULL, -1, FALSE, NULL);
    if (load(tracer, scope, cgroup_id))
        return tracer;
    fail(error, DBMBPF_ERROR_UNSUPPORTED,
         "the kernel did not load the BPF programs: %s; see 'dbmbpf doctor', and set "
         "G_MESSAGES_DEBUG=libbpf for details",
         g_strerror(errno));
    tracer_free(tracer);
    return NULL;
}

void tracer_free(struct tracer *tracer)
{
    g_clear_pointer(&tracer->events, cpu_events_free);
    g_clear_pointer(&tracer->probes, probes_free);
    g_thread_pool_free(tracer->table_loader, TRUE, TRUE);
    g_thread_pool_free(tracer->link_closers, FALSE, TRUE);
    g_hash_table_unref(tracer->tabled);
    trace_bpf__destroy(tracer->programs);
    g_free(tracer);
}

struct trace_bpf *tracer_programs(const struct tracer *tracer)
{
    return tracer->programs;
}

struct probes *tracer_probes(const struct tracer *tracer)
{
    return tracer->probes;
}

struct cpu_events *tracer_events(const struct tracer *tracer)
{
    return tracer->events;
}

/* Each link may wait for a grace period of the kernel, so they wait side by side. */
void tracer_stop(struct tracer *tracer)
{
    const struct bpf_object_skeleton *skeleton = tracer->programs->skeleton;

    cpu_events_stop(tracer->events);
    probes_detach_all(tracer->probes);
    for (int i = 0; i < skeleton->prog_cnt; i++) {
        if (*skeleton->progs[i].link)
            g_thread_pool_push(tracer->link_closers, g_steal_pointer(skeleton->progs[i].link), NULL);
    }
}

static bool add_module(struct tracer *tracer, struct trace_process *traced, const struct placement *placement)
{
    const struct module_file *file = placement->file;
    struct address_range code = image_executable_range(file->image);

    if (traced->module_count == TRACE_MAX_MODULES || file->number >= TRACE_MAX_TABLES)
        return false;
    if (g_hash_table_add(tracer->tabled, (void *)file))
        g_thread_pool_push(tracer->table_loader, (void *)file, NULL);
    traced->modules[traced->module_count++] = (struct trace_module){
        .start = placement->bias + code.start,
        .size = (__u32)(code.end - code.start),
        .table = file->number,
    };
    return true;
}

void tracer_follow(struct tracer *tracer, const struct traced *process)
{
    struct trace_process traced = {
        .id = process->id,
        .thread_word_offset = process->thread_word_offset,
        .generation = process->generation,
        .first_epoch = process->first_epoch,
        .control = process->control,
    };
    int processes = bpf_map__fd(tracer->programs->maps.processes);
    bool has_all = true;

    for (guint i = 0; i < process->placements->len; i++)
        has_all &= add_module(tracer, &traced, &g_array_index(process->placements, struct placement, i));
    if (!has_all)
        tally_add(tracer->tally, LOSS_UNTRACED, "too many modules for each to have its probes", 1);
    if (bpf_map_update_elem(processes, &process->proc->pidfd, &traced, BPF_ANY) != 0 && errno != ENOENT)
        tally_add(tracer->tally, LOSS_UNTRACED, g_strerror(errno), 1);
    /* After an exec this would describe another program. */
    if (proc_is_gone(process->proc))
        tracer_forget(tracer, process->proc);
}

void tracer_forget(struct tracer *tracer, const struct proc *proc)
{
    bpf_map_delete_elem(bpf_map__fd(tracer->programs->maps.processes), &proc->pidfd);
}

static void tally_losses(struct tracer *tracer)
{
    static const char *const names[TRACE_LOSS_COUNT] = {
        [TRACE_LOST_TICKS] = LOSS_TICKS,
        [TRACE_LOST_TICK_SETS] = LOSS_TICK_REGIONS,
        [TRACE_LOST_PROBES] = LOSS_PROBES,
    };

    for (int i = 0; i < TRACE_LOSS_COUNT; i++) {
        uint64_t total = __atomic_load_n(&tracer->programs->bss->losses[i], __ATOMIC_RELAXED);

        tally_add(tracer->tally, names[i], NULL, total - tracer->tallied[i]);
        tracer->tallied[i] = total;
    }
}

static int counts_map(const struct tracer *tracer, bool odd)
{
    return bpf_map__fd(odd ? tracer->programs->maps.odd_counts : tracer->programs->maps.even_counts);
}

void tracer_drain(struct tracer *tracer, GArray *counts)
{
    g_autofree struct trace_key *keys = g_new(struct trace_key, TRACE_MAX_KEYS);
    g_autofree uint64_t *values = g_new(uint64_t, TRACE_MAX_KEYS);
    int full = counts_map(tracer, tracer->odd);
    int spare = counts_map(tracer, !tracer->odd);
    __u32 first = 0;
    __u32 position = 0;
    __u32 length = TRACE_MAX_KEYS;

    /* After a failure of either call the counts are still in a map, and a later call takes them. */
    if (bpf_map_update_elem(bpf_map__fd(tracer->programs->maps.current_counts), &first, &spare, BPF_ANY) != 0)
        return;
    tracer->odd = !tracer->odd;
    if (bpf_map_lookup_and_delete_batch(full, NULL, &position, keys, values, &length, NULL) != 0 &&
        errno != ENOENT)
        return;
    cpu_events_scale(tracer->events, keys, values, length);
    for (__u32 i = 0; i < length; i++)
        g_array_append_vals(counts, &(struct trace_count){.key = keys[i], .count = values[i]}, 1);
    tally_losses(tracer);
}
