#include "collect/kernel/ebpf.h"

#include "base/logging.h"
#include "collect/kernel/probes.h"
#include "collect/kernel/uprobe_link.h"
#include "skeleton.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

struct ebpf {
    struct collector_bpf *programs;
    struct probes *probes;
    struct loss_counts *loss_counts;
    struct cpu_events *events;
    GHashTable *files_with_tables; /* every struct module_file that has gone to `table_loader` */
    GThreadPool *table_loader;
    GThreadPool *link_closers;
    bool odd; /* which of the two maps of counts is in use */
    uint64_t losses_reported[EBPF_LOSS_COUNT];
};

/* A message of libbpf's may be the verifier's whole log, so each of its lines is logged by itself. */
static int log_for_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level != LIBBPF_WARN)
        return 0;
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    char *rest = NULL;

    for (const char *line = strtok_r(message, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        g_log(LOGGING_LIBBPF, G_LOG_LEVEL_DEBUG, "%s", line);
    return 0;
}

static void close_link(void *link, void *unused G_GNUC_UNUSED)
{
    bpf_link__destroy(link);
}

/*
 * Gives the tick program a module's table of blocks. Until then, or if this fails, ticks in the module keep
 * their addresses, and the store finds their blocks.
 */
static void load_table(void *module, void *data)
{
    const struct module_file *file = module;
    const struct ebpf *ebpf = data;
    const struct module_facts *facts = module_file_facts(file, MODULE_WAIT_FOR_GOOD);
    const GArray *ranges = facts ? facts->tick_table : NULL;

    if (!ranges || !ranges->len)
        return;
    __u32 length = ranges->len;
    g_autofree __u32 *indices = g_new(__u32, length);
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
    g_auto(Descriptor) table = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ranges", sizeof(__u32),
                                              sizeof(struct tick_range), length, &options);

    for (__u32 i = 0; i < length; i++)
        indices[i] = i;
    if (table >= 0 && bpf_map_update_batch(table, indices, ranges->data, &length, NULL) == 0)
        bpf_map_update_elem(bpf_map__fd(ebpf->programs->maps.tables), &file->number, &table, BPF_ANY);
}

static bool load(struct ebpf *ebpf, enum watch_scope scope, uint64_t cgroup_id)
{
    struct collector_bpf *programs = ebpf->programs = collector_bpf__open();
    struct stat pid_namespace;

    if (!programs || stat("/proc/self/ns/pid", &pid_namespace) != 0)
        return false;
    programs->rodata->scope = scope;
    programs->rodata->cgroup_id = cgroup_id;
    programs->rodata->pid_namespace = (__u32)pid_namespace.st_ino;
    bpf_program__set_autoload(programs->progs.on_move, scope == WATCH_CGROUP);
    bpf_program__set_autoattach(programs->progs.on_thread, false);
    uprobe_link_prepare(programs->progs.on_region);
    if (collector_bpf__load(programs) != 0 || collector_bpf__attach(programs) != 0)
        return false;
    ebpf->probes = probes_new(programs);
    ebpf->events = cpu_events_new(programs, ebpf->loss_counts);
    return ebpf->events != NULL;
}

struct ebpf *ebpf_new(enum watch_scope scope, uint64_t cgroup_id, struct loss_counts *loss_counts,
                      GError **error)
{
    struct ebpf *ebpf = g_new0(struct ebpf, 1);

    libbpf_set_print(log_for_libbpf);
    ebpf->loss_counts = loss_counts;
    ebpf->files_with_tables = g_hash_table_new(NULL, NULL);
    ebpf->table_loader = g_thread_pool_new(load_table, ebpf, 1, FALSE, NULL);
    ebpf->link_closers = g_thread_pool_new(close_link, NULL, -1, FALSE, NULL);
    if (load(ebpf, scope, cgroup_id))
        return ebpf;
    fail(error, DBMBPF_ERROR_UNSUPPORTED,
         "the kernel did not load the BPF programs: %s; see 'dbmbpf doctor', and set "
         "G_MESSAGES_DEBUG=libbpf for details",
         g_strerror(errno));
    ebpf_free(ebpf);
    return NULL;
}

void ebpf_free(struct ebpf *ebpf)
{
    g_clear_pointer(&ebpf->events, cpu_events_free);
    g_clear_pointer(&ebpf->probes, probes_free);
    g_thread_pool_free(ebpf->table_loader, TRUE, TRUE);
    g_thread_pool_free(ebpf->link_closers, FALSE, TRUE);
    g_hash_table_unref(ebpf->files_with_tables);
    collector_bpf__destroy(ebpf->programs);
    g_free(ebpf);
}

struct collector_bpf *ebpf_programs(const struct ebpf *ebpf)
{
    return ebpf->programs;
}

struct probes *ebpf_probes(const struct ebpf *ebpf)
{
    return ebpf->probes;
}

struct cpu_events *ebpf_events(const struct ebpf *ebpf)
{
    return ebpf->events;
}

/* Closing a link may wait for a grace period of the kernel, so each is closed on its own thread. */
void ebpf_stop(struct ebpf *ebpf)
{
    const struct bpf_object_skeleton *skeleton = ebpf->programs->skeleton;

    cpu_events_stop(ebpf->events);
    probes_detach_all(ebpf->probes);
    for (int i = 0; i < skeleton->prog_cnt; i++) {
        if (*skeleton->progs[i].link)
            g_thread_pool_push(ebpf->link_closers, g_steal_pointer(skeleton->progs[i].link), NULL);
    }
}

static bool add_module(struct ebpf *ebpf, struct ebpf_process *entry, const struct mapped_module *module)
{
    const struct module_file *file = module->file;
    struct address_range code = image_executable_range(file->image);

    if (entry->module_count == EBPF_MAX_MODULES || file->number >= EBPF_MAX_TABLES)
        return false;
    if (g_hash_table_add(ebpf->files_with_tables, (void *)file))
        g_thread_pool_push(ebpf->table_loader, (void *)file, NULL);
    entry->modules[entry->module_count++] = (struct ebpf_module){
        .start = module->bias + code.start,
        .size = (__u32)(code.end - code.start),
        .table = file->number,
    };
    return true;
}

void ebpf_follow(struct ebpf *ebpf, const struct followed_process *process)
{
    struct ebpf_process entry = {
        .id = process->id,
        .thread_word_offset = process->thread_word_offset,
        .generation = process->generation,
        .first_epoch = process->first_epoch,
        .control = process->control,
        .is_translated = process->is_translated,
    };
    int processes = bpf_map__fd(ebpf->programs->maps.processes);
    bool has_all = true;

    for (guint i = 0; i < process->modules->len; i++)
        has_all &= add_module(ebpf, &entry, mapped_module_in(process->modules, i));
    if (!has_all)
        loss_counts_add(ebpf->loss_counts, LOSS_UNTRACED, "too many modules for each to have its probes", 1);
    if (bpf_map_update_elem(processes, &process->proc->pidfd, &entry, BPF_ANY) != 0 && errno != ENOENT)
        loss_counts_add(ebpf->loss_counts, LOSS_UNTRACED, g_strerror(errno), 1);
    /* If an exec has come in between, the entry would describe the old program to the new one. */
    if (proc_is_gone(process->proc))
        ebpf_forget(ebpf, process->proc);
}

void ebpf_forget(struct ebpf *ebpf, const struct proc *proc)
{
    bpf_map_delete_elem(bpf_map__fd(ebpf->programs->maps.processes), &proc->pidfd);
}

static void report_losses(struct ebpf *ebpf)
{
    static const char *const names[EBPF_LOSS_COUNT] = {
        [EBPF_LOST_TICKS] = LOSS_TICKS,
        [EBPF_LOST_TICK_SETS] = LOSS_TICK_REGIONS,
        [EBPF_LOST_PROBES] = LOSS_PROBES,
    };

    for (int i = 0; i < EBPF_LOSS_COUNT; i++) {
        /* Atomic only because the BPF programs add to it meanwhile. It orders nothing. */
        uint64_t total = __atomic_load_n(&ebpf->programs->bss->losses[i], __ATOMIC_RELAXED);

        loss_counts_add(ebpf->loss_counts, names[i], NULL, total - ebpf->losses_reported[i]);
        ebpf->losses_reported[i] = total;
    }
}

static int counts_map(const struct ebpf *ebpf, bool odd)
{
    return bpf_map__fd(odd ? ebpf->programs->maps.odd_counts : ebpf->programs->maps.even_counts);
}

void ebpf_take_counts(struct ebpf *ebpf, GArray *counts)
{
    g_autofree struct ebpf_key *keys = g_new(struct ebpf_key, EBPF_MAX_KEYS);
    g_autofree uint64_t *values = g_new(uint64_t, EBPF_MAX_KEYS);
    int full = counts_map(ebpf, ebpf->odd);
    int spare = counts_map(ebpf, !ebpf->odd);
    __u32 first = 0;
    __u32 position = 0;
    __u32 length = EBPF_MAX_KEYS;

    /*
     * The swap waits for running programs, so the old map is still afterwards. If either call fails, the
     * counts stay in their map, and a later call takes them.
     */
    if (bpf_map_update_elem(bpf_map__fd(ebpf->programs->maps.current_counts), &first, &spare, BPF_ANY) != 0)
        return;
    ebpf->odd = !ebpf->odd;
    if (bpf_map_lookup_and_delete_batch(full, NULL, &position, keys, values, &length, NULL) != 0 &&
        errno != ENOENT)
        return;
    cpu_events_scale(ebpf->events, keys, values, length);
    for (__u32 i = 0; i < length; i++)
        g_array_append_vals(counts, &(struct ebpf_count){.key = keys[i], .count = values[i]}, 1);
    report_losses(ebpf);
}
