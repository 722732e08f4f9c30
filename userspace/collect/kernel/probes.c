#include "collect/kernel/probes.h"

#include "arch/processor.h"
#include "collect/kernel/uprobe_link.h"
#include "collect/system/descriptor.h"
#include "layout/arch.h"
#include "layout/note.h"
#include "maps.h"
#include "skeleton.h"

#include <fcntl.h>
#include <unistd.h>

/* Closing a link waits for the kernel's grace periods, which may take over 100 ms. */
#define CLOSING_THREADS 32

/*
 * A uprobe stays with an inode whose contents are replaced, as by cp, and would then break the new program.
 * So a lease on the file raises SIGIO when a writer opens it, and holds the writer up until the probes have
 * gone.
 */
struct file_probes {
    struct uprobe_link *link;
    int lease; /* -1 if the file system gives none */
};

/* In the order of attaching: the exit comes first, so that no entry goes without one. */
enum probe_kind {
    PROBE_EXIT,
    PROBE_SPARE, /* at an address of this collector's own: see NOTE_SPARE_PROBES */
    PROBE_ENTRY,
    PROBE_KINDS
};
G_STATIC_ASSERT(PROBE_KINDS <= UPROBE_LINK_MAX);

struct probes {
    struct collector_bpf *programs;
    GHashTable *by_file;
    GThreadPool *closers;
};

static void close_probes(void *data, void *unused G_GNUC_UNUSED)
{
    g_autofree struct file_probes *own = data;

    uprobe_link_free(own->link);
    descriptor_close(&own->lease);
}

struct probes *probes_new(struct collector_bpf *programs)
{
    struct probes *probes = g_new(struct probes, 1);

    *probes = (struct probes){
        .programs = programs,
        .by_file = g_hash_table_new(NULL, NULL),
        .closers = g_thread_pool_new(close_probes, NULL, CLOSING_THREADS, FALSE, NULL),
    };
    return probes;
}

void probes_detach_all(struct probes *probes)
{
    g_autoptr(GList) all = g_hash_table_get_values(probes->by_file);

    for (const GList *own = all; own; own = own->next)
        g_thread_pool_push(probes->closers, own->data, NULL);
    g_hash_table_remove_all(probes->by_file);
}

void probes_free(struct probes *probes)
{
    probes_detach_all(probes);
    g_thread_pool_free(probes->closers, FALSE, TRUE);
    g_hash_table_unref(probes->by_file);
    g_free(probes);
}

static int take_lease(int fd)
{
    int lease = descriptor_reopen(fd, O_RDONLY);

    if (lease >= 0 && fcntl(lease, F_SETLEASE, F_RDLCK) != 0)
        descriptor_close(&lease);
    return lease;
}

static uint64_t site_of(const struct module_note *note, enum probe_kind kind)
{
    if (kind == PROBE_SPARE)
        return note->probe_enter + NOTE_SPARE_PROBES_OFFSET + (uint64_t)getpid() % NOTE_SPARE_PROBES;
    return kind == PROBE_ENTRY ? note->probe_enter : note->probe_exit;
}

static bool list_probe(const struct module_file *file, enum probe_kind kind, struct uprobe_list *list,
                       GError **error)
{
    const struct image *image = file->image;
    const struct module_note *note = image_module(image);
    uint64_t site = 0;
    uint64_t gate = 0;
    uint32_t instruction = 0;

    if (!image_file_offset(image, site_of(note, kind), &site) ||
        !image_file_offset(image, note->gate, &gate) || gate > UINT32_MAX ||
        pread(image_fd(image), &instruction, machine.nop_size, (off_t)site) != machine.nop_size ||
        instruction != machine.nop)
        return fail(error, DBMBPF_ERROR_DAMAGED, "%s is damaged: its note does not lead to its probes",
                    image_label(image));
    list->offsets[list->count] = site;
    list->semaphores[list->count] = kind == PROBE_EXIT ? 0 : gate;
    list->cookies[list->count++] = file->number | (kind == PROBE_EXIT ? EBPF_EXIT_COOKIE : 0);
    return true;
}

bool probes_attach(struct probes *probes, const struct module_file *file, GError **error)
{
    struct uprobe_list list = {0};

    if (g_hash_table_contains(probes->by_file, file))
        return true;
    g_auto(Descriptor) lease = file->remote_handle >= 0 ? -1 : take_lease(image_fd(file->image));
    for (int kind = file->has_markers ? PROBE_EXIT : PROBE_SPARE; kind < PROBE_KINDS; kind++) {
        if (!list_probe(file, kind, &list, error))
            return false;
    }
    g_autofree char *path =
        descriptor_path(file->remote_handle >= 0 ? file->remote_handle : image_fd(file->image));
    struct file_probes own = {uprobe_link_new(probes->programs->progs.on_region, path, &list), -1};
    if (!own.link)
        return fail_errno(error, errno, "cannot attach a uprobe to %s", image_label(file->image));
    own.lease = g_steal_fd(&lease);
    g_debug("attached %u uprobes to %s, %s a lease", list.count, image_label(file->image),
            own.lease >= 0 ? "with" : "without");
    g_hash_table_insert(probes->by_file, (void *)file, g_memdup2(&own, sizeof(own)));
    return true;
}

GPtrArray *probes_release_for_writers(struct probes *probes)
{
    GPtrArray *files = g_ptr_array_new();
    GHashTableIter iterator;
    struct file_probes *own;
    void *file;

    g_hash_table_iter_init(&iterator, probes->by_file);
    while (g_hash_table_iter_next(&iterator, &file, (void **)&own)) {
        if (own->lease < 0 || fcntl(own->lease, F_GETLEASE) == F_RDLCK)
            continue;
        g_thread_pool_push(probes->closers, own, NULL);
        g_ptr_array_add(files, file);
        g_hash_table_iter_remove(&iterator);
    }
    return files;
}
