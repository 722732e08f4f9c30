#include "collect/launch/gate_page.h"

#include "collect/system/moment.h"
#include "collect/system/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

struct gate_page {
    int file;
    char *name;
    struct launch_page *contents;
    struct robust_list_head robust_list;
    struct robust_list robust_entry;
    GThread *holder; /* the thread that holds the futex, or NULL */
    bool held;
    sem_t answered; /* the holder has set `held` */
    sem_t released; /* the holder is to end */
};

/* The command inherits the collector's seccomp filters, which its runtime may take to be harmless. */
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

/* The memfd's name holds its own descriptor's number, so a number is reserved first. A failure sets errno. */
static bool make_file(struct gate_page *page)
{
    uint64_t random = 0;

    page->file = open("/", O_PATH | O_CLOEXEC);
    if (page->file < 0 || getrandom(&random, sizeof(random), 0) != sizeof(random))
        return false;
    page->name = g_strdup_printf("%d-%d-%u-%016" PRIx64, getpid(), page->file, own_filter_count(), random);
    g_auto(Descriptor) memory = memfd_create(page->name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return memory >= 0 && dup3(memory, page->file, O_CLOEXEC) >= 0 &&
           fallocate(page->file, 0, 0, CONTROL_GATE_PAGE) == 0;
}

static bool make_page(struct gate_page *page, const struct control_request *request, GError **error)
{
    void *contents = make_file(page)
                         ? mmap(NULL, CONTROL_GATE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, page->file, 0)
                         : MAP_FAILED;

    page->contents = contents == MAP_FAILED ? NULL : contents;
    if (!page->contents || fcntl(page->file, F_ADD_SEALS, SEALS) != 0)
        return fail_errno(error, errno, "cannot make a sealed memfd for the command");
    *page->contents = (struct launch_page){.gate.epoch = 1, .version = LAYOUT_VERSION, .request = *request};
    return true;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/*
 * A robust futex holds its owner's thread ID, and the gate's semaphore is the low half of that. If that half
 * is 0, this thread cannot raise the gate, and raise_gate() tries another.
 */
static void *hold_gate(void *data)
{
    struct gate_page *page = data;
    struct robust_list_head *list = &page->robust_list;
    __u32 *futex = (__u32 *)&page->contents->gate;

    page->robust_entry.next = &list->list;
    list->list.next = &page->robust_entry;
    list->futex_offset = (long)((uintptr_t)futex - (uintptr_t)&page->robust_entry);
    bool held = (__u16)gettid() != 0 && syscall(SYS_set_robust_list, list, sizeof(*list)) == 0;

    if (held)
        *futex = (__u32)gettid();
    page->held = held;
    sem_post(&page->answered);
    if (held)
        wait_for(&page->released);
    return NULL;
}

static bool raise_gate(struct gate_page *page, GError **error)
{
    for (int attempt = 0; attempt < 8; attempt++) {
        page->holder = g_thread_try_new("gate", hold_gate, page, error);
        if (!page->holder)
            return false;
        wait_for(&page->answered);
        if (page->held)
            return true;
        g_thread_join(g_steal_pointer(&page->holder));
    }
    return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "the kernel refuses set_robust_list; run outside this sandbox");
}

struct gate_page *gate_page_new(const struct control_request *request, GError **error)
{
    struct gate_page *page = g_new0(struct gate_page, 1);

    sem_init(&page->answered, 0, 0);
    sem_init(&page->released, 0, 0);
    if (make_page(page, request, error) && raise_gate(page, error))
        return page;
    gate_page_free(page);
    return NULL;
}

void gate_page_lower(struct gate_page *page)
{
    if (!page->holder)
        return;
    sem_post(&page->released);
    g_thread_join(g_steal_pointer(&page->holder));
}

void gate_page_free(struct gate_page *page)
{
    gate_page_lower(page);
    descriptor_close(&page->file);
    if (page->contents)
        munmap(page->contents, CONTROL_GATE_PAGE);
    sem_destroy(&page->answered);
    sem_destroy(&page->released);
    g_free(page->name);
    g_free(page);
}

int gate_page_fd(const struct gate_page *page)
{
    return page->file;
}

const char *gate_page_name(const struct gate_page *page)
{
    return page->name;
}

/* In layout 3, the word that is now reserved held the number of trusted filters. */
struct launch_page gate_page_for_old_programs(void)
{
    return (struct launch_page){
        .gate.semaphore = 1, .version = LAYOUT_VERSION, .reserved = own_filter_count()};
}

/*
 * The release publishes the request. It pairs with the runtime's load of the gate, after which that reads the
 * request. The main thread and the burst timer may both be here.
 */
void gate_page_advance_epoch(struct gate_page *page)
{
    __atomic_fetch_add(&page->contents->gate.epoch, 1, __ATOMIC_RELEASE);
}

void gate_page_set_burst(void *data, uint32_t burst)
{
    struct gate_page *page = data;

    page->contents->request.burst = burst;
    gate_page_advance_epoch(page);
}

void gate_page_withdraw(struct gate_page *page)
{
    page->contents->request.session = 0;
    gate_page_advance_epoch(page);
}

/* Atomic only so that a waiting process reads it whole. It orders nothing. */
static void set_heartbeat(struct gate_page *page, uint64_t until)
{
    __atomic_store_n(&page->contents->request.heartbeat_expiry, until, __ATOMIC_RELAXED);
}

void gate_page_renew_heartbeat(void *page)
{
    set_heartbeat(page, heartbeat());
}

void gate_page_end_heartbeat(struct gate_page *page)
{
    set_heartbeat(page, 0);
}
