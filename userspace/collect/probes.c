#include "collect/probes.h"

#include "collect/descriptor.h"
#include "maps.h"
#include "trace.skel.h"

#define CLOSING_THREADS 32

struct prober {
    struct trace_bpf *programs;
    GThreadPool *closers;
    int backlog;
};

struct probes {
    struct prober *prober;
    uint32_t process;
    pid_t pid;
    GHashTable *files;
    GPtrArray *entries;
    GPtrArray *exits;
};

static void close_link(void *link, void *prober)
{
    bpf_link__destroy(link);
    g_atomic_int_add(&((struct prober *)prober)->backlog, -1);
}

struct prober *prober_new(struct trace_bpf *programs)
{
    struct prober *prober = g_new0(struct prober, 1);

    prober->programs = programs;
    prober->closers = g_thread_pool_new(close_link, prober, CLOSING_THREADS, FALSE, NULL);
    return prober;
}

void prober_free(struct prober *prober)
{
    g_thread_pool_free(prober->closers, FALSE, TRUE);
    g_free(prober);
}

unsigned prober_backlog(const struct prober *prober)
{
    return (unsigned)g_atomic_int_get(&prober->backlog);
}

struct probes *probes_new(struct prober *prober, uint32_t process, pid_t pid)
{
    struct probes *probes = g_new(struct probes, 1);

    *probes = (struct probes){
        .prober = prober,
        .process = process,
        .pid = pid,
        .files = g_hash_table_new(NULL, NULL),
        .entries = g_ptr_array_new(),
        .exits = g_ptr_array_new(),
    };
    return probes;
}

static bool attach(struct probes *probes, const struct image *image, bool entry, GError **error)
{
    const struct module_note *note = image_module(image);
    const struct trace_bpf *programs = probes->prober->programs;
    g_autofree char *path = descriptor_path(image_fd(image));
    uint64_t probe = 0;
    uint64_t gate = 0;

    if (!image_file_offset(image, entry ? note->probe_enter : note->probe_exit, &probe) ||
        !image_file_offset(image, note->gate, &gate) || gate > UINT32_MAX)
        return fail(error, DBMBPF_ERROR_DAMAGED, "%s is damaged: its note points outside the file",
                    image_label(image));

    LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = entry ? gate : 0, .bpf_cookie = probes->process);
    struct bpf_link *link = bpf_program__attach_uprobe_opts(entry ? programs->progs.on_region_enter
                                                                  : programs->progs.on_region_exit,
                                                            probes->pid, path, probe, &options);
    if (!link)
        return fail_errno(error, errno, "cannot attach a uprobe to %s", image_label(image));
    g_ptr_array_add(entry ? probes->entries : probes->exits, link);
    return true;
}

bool probes_attach(struct probes *probes, const struct module_file *file, GError **error)
{
    /* The exit comes first, so that no entry goes without one. */
    return !g_hash_table_add(probes->files, (void *)file) ||
           (attach(probes, file->image, false, error) && attach(probes, file->image, true, error));
}

static void close_links(struct prober *prober, GPtrArray *links)
{
    g_atomic_int_add(&prober->backlog, (int)links->len);
    for (guint i = 0; i < links->len; i++)
        g_thread_pool_push(prober->closers, links->pdata[i], NULL);
    g_ptr_array_set_size(links, 0);
}

void probes_detach_entries(struct probes *probes)
{
    close_links(probes->prober, probes->entries);
}

void probes_free(struct probes *probes)
{
    probes_detach_entries(probes);
    close_links(probes->prober, probes->exits);
    g_hash_table_unref(probes->files);
    g_ptr_array_unref(probes->entries);
    g_ptr_array_unref(probes->exits);
    g_free(probes);
}
