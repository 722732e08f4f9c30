#include "collect/rendezvous.h"

#include "collect/proc.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* Leaves room for the rest of the socket's path. */
#define MAX_TEMPORARY_PATH 48
#define MAX_EVENTS_AT_ONCE 16384

#define WRITE_PAGE(rendezvous, field, value)                                                                 \
    (void)!pwrite((rendezvous)->page_file, value, sizeof(*(value)), offsetof(struct launch_page, field))

struct rendezvous {
    char *folder;
    char *prefix;
    char *page_path;
    char *socket_path;
    char *refused_path;
    int page_file;
    /* For the robust futex. The command may truncate the file, so only the kernel touches this later on. */
    struct launch_page *page;
    uint32_t epoch;
    uint32_t session;
    int listeners[RENDEZVOUS_LISTENERS];
    int refusals; /* inotify */
    struct robust_list_head robust_list;
    struct robust_list robust_entry;
    GThread *holder;
    bool held;
    sem_t answered;
    sem_t released;
};

static bool anyone_can_reach(const char *folder)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    struct stat status;

    return stat(folder, &status) == 0 && (status.st_mode & S_IXOTH) &&
           (g_str_equal(parent, folder) || anyone_can_reach(parent));
}

static bool make_folder(struct rendezvous *rendezvous, GError **error)
{
    g_autofree char *preferred = realpath(g_get_tmp_dir(), NULL);
    bool suitable = preferred && strlen(preferred) <= MAX_TEMPORARY_PATH && anyone_can_reach(preferred);
    const char *parent = suitable ? preferred : "/tmp";
    g_autofree char *folder = g_build_filename(parent, "dbmbpf-XXXXXX", NULL);
    unsigned long secret[2];

    if (getrandom(secret, sizeof(secret), 0) != sizeof(secret) || !mkdtemp(folder))
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot make a folder in %s: %s; set TMPDIR to another place",
                    parent, g_strerror(errno));
    rendezvous->folder = g_steal_pointer(&folder);
    rendezvous->prefix = g_strdup_printf("%s/%016lx%016lx", rendezvous->folder, secret[0], secret[1]);
    rendezvous->page_path = g_strconcat(rendezvous->prefix, LAUNCH_PAGE_SUFFIX, NULL);
    rendezvous->socket_path = g_strconcat(rendezvous->prefix, LAUNCH_SOCKET_SUFFIX, NULL);
    rendezvous->refused_path = g_strconcat(rendezvous->prefix, LAUNCH_REFUSED_SUFFIX, NULL);
    return chmod(rendezvous->folder, 0711) == 0 ||
           fail_errno(error, errno, "cannot open up %s", rendezvous->folder);
}

static uint32_t own_filter_count(void)
{
    struct proc *self = proc_open(getpid(), NULL);
    uint64_t count = 0;

    if (self) {
        proc_thread_status(self, self->pid, "Seccomp_filters", 10, &count);
        proc_unref(self);
    }
    return (uint32_t)count;
}

static bool make_page(struct rendezvous *rendezvous, const struct control_request *request, GError **error)
{
    int file = rendezvous->page_file =
        open(rendezvous->page_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *page = MAP_FAILED;

    /* Space is reserved first, since a store to a mapping on a full disk is fatal. */
    if (file >= 0 && fchmod(file, 0444) == 0 && (errno = posix_fallocate(file, 0, CONTROL_GATE_PAGE)) == 0)
        page = mmap(NULL, CONTROL_GATE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED)
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write in %s: %s; set TMPDIR to another place",
                    rendezvous->folder, g_strerror(errno));
    rendezvous->page = page;
    rendezvous->epoch = 1;
    rendezvous->session = request->session;
    *rendezvous->page = (struct launch_page){
        .gate.epoch = rendezvous->epoch,
        .version = LAYOUT_VERSION,
        .trusted_filters = own_filter_count(),
        .request = *request,
    };
    return true;
}

static bool listen_at(const struct sockaddr_un *address, socklen_t size, int *fd)
{
    *fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    return *fd >= 0 && bind(*fd, (const struct sockaddr *)address, size) == 0 && listen(*fd, INT_MAX) == 0;
}

static bool make_listeners(struct rendezvous *rendezvous, GError **error)
{
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    size_t length = g_strlcpy(abstract.sun_path + 1, strrchr(rendezvous->socket_path, '/') + 1,
                              sizeof(abstract.sun_path) - 1);

    g_strlcpy(path.sun_path, rendezvous->socket_path, sizeof(path.sun_path));
    /* The abstract name comes first, since every user can read the path in /proc/net/unix and take it. */
    return (listen_at(&abstract, offsetof(struct sockaddr_un, sun_path) + 1 + length,
                      &rendezvous->listeners[1]) &&
            listen_at(&path, sizeof(path), &rendezvous->listeners[0]) &&
            chmod(rendezvous->socket_path, 0666) == 0) ||
           fail_errno(error, errno, "cannot listen on a socket in %s", rendezvous->folder);
}

/* The kernel merges like events that follow each other, so the closes are there to keep the opens apart. */
static bool watch_refusals(struct rendezvous *rendezvous, GError **error)
{
    g_auto(Descriptor) file = open(rendezvous->refused_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    rendezvous->refusals = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return (file >= 0 && fchmod(file, 0644) == 0 && rendezvous->refusals >= 0 &&
            inotify_add_watch(rendezvous->refusals, rendezvous->refused_path, IN_OPEN | IN_CLOSE_NOWRITE) >=
                0) ||
           fail_errno(error, errno, "cannot watch a file in %s with inotify", rendezvous->folder);
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* The gate's semaphore is the low half of this thread's ID, which the kernel clears when the thread ends. */
static void *hold_gate(void *data)
{
    struct rendezvous *rendezvous = data;
    struct robust_list_head *list = &rendezvous->robust_list;
    __u32 *futex = (__u32 *)&rendezvous->page->gate;

    rendezvous->robust_entry.next = &list->list;
    list->list.next = &rendezvous->robust_entry;
    list->futex_offset = (long)((uintptr_t)futex - (uintptr_t)&rendezvous->robust_entry);
    bool held = (__u16)gettid() != 0 && syscall(SYS_set_robust_list, list, sizeof(*list)) == 0;

    if (held)
        __atomic_store_n(futex, (__u32)gettid(), __ATOMIC_RELEASE);
    rendezvous->held = held;
    sem_post(&rendezvous->answered);
    if (held)
        wait_for(&rendezvous->released);
    return NULL;
}

static bool raise_gate(struct rendezvous *rendezvous, GError **error)
{
    for (int attempt = 0; attempt < 8; attempt++) {
        rendezvous->holder = g_thread_try_new("gate", hold_gate, rendezvous, error);
        if (!rendezvous->holder)
            return false;
        wait_for(&rendezvous->answered);
        if (rendezvous->held)
            return true;
        g_thread_join(g_steal_pointer(&rendezvous->holder));
    }
    return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "the kernel refuses set_robust_list; run outside this sandbox");
}

struct rendezvous *rendezvous_new(const struct control_request *request, GError **error)
{
    struct rendezvous *rendezvous = g_new0(struct rendezvous, 1);

    rendezvous->listeners[0] = rendezvous->listeners[1] = rendezvous->refusals = rendezvous->page_file = -1;
    sem_init(&rendezvous->answered, 0, 0);
    sem_init(&rendezvous->released, 0, 0);
    if (make_folder(rendezvous, error) && make_page(rendezvous, request, error) &&
        make_listeners(rendezvous, error) && watch_refusals(rendezvous, error) &&
        raise_gate(rendezvous, error))
        return rendezvous;
    rendezvous_free(rendezvous);
    return NULL;
}

void rendezvous_lower_gate(struct rendezvous *rendezvous)
{
    if (!rendezvous->holder)
        return;
    sem_post(&rendezvous->released);
    g_thread_join(g_steal_pointer(&rendezvous->holder));
}

void rendezvous_free(struct rendezvous *rendezvous)
{
    rendezvous_lower_gate(rendezvous);
    for (int i = 0; i < RENDEZVOUS_LISTENERS; i++)
        descriptor_close(&rendezvous->listeners[i]);
    descriptor_close(&rendezvous->refusals);
    descriptor_close(&rendezvous->page_file);
    if (rendezvous->page)
        munmap(rendezvous->page, CONTROL_GATE_PAGE);
    if (rendezvous->folder) {
        unlink(rendezvous->page_path);
        unlink(rendezvous->socket_path);
        unlink(rendezvous->refused_path);
        rmdir(rendezvous->folder);
    }
    sem_destroy(&rendezvous->answered);
    sem_destroy(&rendezvous->released);
    g_free(rendezvous->folder);
    g_free(rendezvous->prefix);
    g_free(rendezvous->page_path);
    g_free(rendezvous->socket_path);
    g_free(rendezvous->refused_path);
    g_free(rendezvous);
}

const char *rendezvous_prefix(const struct rendezvous *rendezvous)
{
    return rendezvous->prefix;
}

void rendezvous_switch_burst(void *data, uint32_t burst)
{
    struct rendezvous *rendezvous = data;

    rendezvous->epoch++;
    WRITE_PAGE(rendezvous, request.burst, &burst);
    WRITE_PAGE(rendezvous, gate.epoch, &rendezvous->epoch);
}

void rendezvous_withdraw(struct rendezvous *rendezvous)
{
    rendezvous->epoch++;
    WRITE_PAGE(rendezvous, request.session, &(__u32){0});
    WRITE_PAGE(rendezvous, gate.epoch, &rendezvous->epoch);
}

void rendezvous_stay_present(struct rendezvous *rendezvous, uint64_t until)
{
    WRITE_PAGE(rendezvous, request.present_until, &until);
}

bool rendezvous_is_intact(const struct rendezvous *rendezvous)
{
    struct launch_page page;
    struct stat ours;
    struct stat named;

    return pread(rendezvous->page_file, &page, sizeof(page), 0) == sizeof(page) && page.gate.semaphore != 0 &&
           page.request.session == rendezvous->session && fstat(rendezvous->page_file, &ours) == 0 &&
           lstat(rendezvous->page_path, &named) == 0 && named.st_dev == ours.st_dev &&
           named.st_ino == ours.st_ino;
}

unsigned rendezvous_take_refusals(struct rendezvous *rendezvous)
{
    struct inotify_event event;
    unsigned count = 0;

    /* Events of a file have no name. The limit is against a process that never stops opening it. */
    for (int i = 0; i < MAX_EVENTS_AT_ONCE && read(rendezvous->refusals, &event, sizeof(event)) > 0; i++)
        count += (event.mask & IN_OPEN) != 0;
    return count;
}

const int *rendezvous_listeners(const struct rendezvous *rendezvous)
{
    return rendezvous->listeners;
}
