#include "collect/dry_run.h"

#include "arch/processor.h"
#include "collect/kernel/capability.h"
#include "collect/kernel/process_watch.h"
#include "collect/kernel/uprobe_link.h"
#include "collect/launch/launch_sockets.h"
#include "collect/session/session.h"
#include "collect/session/session_ebpf.h"
#include "skeleton.h"

#include <sys/mman.h>

bool dry_run_of_launch(GError **error)
{
    struct gate_page *page = capability_require(CAPABILITY_PROCESSOR, error)
                                 ? gate_page_new(&(struct control_request){0}, error)
                                 : NULL;
    struct launch_sockets *sockets = page ? launch_sockets_new(page, error) : NULL;
    bool works = sockets != NULL;

    g_clear_pointer(&sockets, launch_sockets_free);
    g_clear_pointer(&page, gate_page_free);
    return works;
}

static bool try_listing(struct ebpf *ebpf, GError **error)
{
    struct proc *self = proc_open(getpid(), error);
    struct process_watch *process_watch = self ? process_watch_new(ebpf, self, error) : NULL;
    bool listed = process_watch != NULL;

    g_clear_pointer(&process_watch, process_watch_free);
    g_clear_pointer(&self, proc_unref);
    return listed;
}

/* The probe goes on a file that no process maps, so it disturbs nobody. */
static bool try_uprobe(const struct ebpf *ebpf, GError **error)
{
    const uint32_t nop_and_semaphore[] = {machine.nop, 0};
    const struct uprobe_list list = {.count = 1, .semaphores = {sizeof(uint32_t)}};
    g_auto(Descriptor) file = memfd_create("dry run", MFD_CLOEXEC);
    g_autofree char *path = descriptor_path(file);
    struct uprobe_link *link = write(file, nop_and_semaphore, sizeof(nop_and_semaphore)) > 0
                                   ? uprobe_link_new(ebpf_programs(ebpf)->progs.on_region, path, &list)
                                   : NULL;

    if (!link)
        return fail_errno(error, errno, "cannot attach a uprobe");
    uprobe_link_free(link);
    return true;
}

bool dry_run_of_attach(GError **error)
{
    const struct record_options options = {.scope = SCOPE_PID, .mode = MODE_EXACT};
    sigset_t mask;

    /* A session leaves signals blocked, and `doctor` goes on afterwards. */
    sigprocmask(SIG_SETMASK, NULL, &mask);
    struct session *session = session_new(&options, error);
    bool works = session && capability_require(CAPABILITY_PRIVILEGES, error) &&
                 session_ebpf_start(session, WATCH_TREE, 0, error) && try_listing(session->ebpf, error) &&
                 try_uprobe(session->ebpf, error);

    g_clear_pointer(&session, session_free);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return works;
}
