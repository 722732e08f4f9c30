/* The process's side of `record -- COMMAND`; layout/control.h has the protocol. */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

/* How long to wait for a collector that is stopped, or has fallen thousands of messages behind. */
#define TIMEOUT_SECONDS 2
/* Enough for the page's link in /proc, and for what that leads to. */
#define NAME_BYTES 80

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static const char *find_prefix(char **environment)
{
    for (; environment && *environment; environment++) {
        const char *value = text_after(*environment, LAUNCH_VARIABLE "=");

        if (value)
            return value;
    }
    return NULL;
}

static bool set_path(struct sockaddr_un *address, const char *prefix, const char *suffix)
{
    size_t length = 0;

    while (*prefix && length < sizeof address->sun_path)
        address->sun_path[length++] = *prefix++;
    while (*suffix && length < sizeof address->sun_path)
        address->sun_path[length++] = *suffix++;
    if (length == sizeof address->sun_path)
        return false;
    address->sun_path[length] = '\0';
    address->sun_family = AF_UNIX;
    return true;
}

static const char *last_part(const char *path)
{
    const char *part = path;

    while (*path)
        part = *path++ == '/' ? path : part;
    return part;
}

/* Copies up to the next dash, and returns the end of the copy. */
static char *append_field(char *to, const char *from)
{
    while (*from && *from != '-')
        *to++ = *from++;
    *to = '\0';
    return to;
}

static const char *next_field(const char *text)
{
    while (*text && *text++ != '-')
        continue;
    return text;
}

static uint64_t trusted_filters(const char *name)
{
    uint64_t count = 0;

    for (const char *digit = next_field(next_field(name)); *digit >= '0' && *digit <= '9'; digit++)
        count = count * 10 + (uint64_t)(*digit - '0');
    return count;
}

/* False if the FIFO cannot be opened. */
static bool take_from_fifo(const char *prefix, long bytes)
{
    struct sockaddr_un path;
    long file = set_path(&path, prefix, LAUNCH_REFUSED_SUFFIX)
                    ? SYSTEM_CALL(openat, AT_FDCWD, path.sun_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                    : -1;

    if (file < 0)
        return false;
    SYSTEM_CALL(read, file, &(char){0}, bytes);
    SYSTEM_CALL(close, file);
    return true;
}

/* A process that sees neither /proc nor the folder is in a sandbox, and cannot count its filters. */
static bool may_make_calls(const char *prefix)
{
    if (sandbox_filter_count() <= trusted_filters(last_part(prefix)))
        return take_from_fifo(prefix, 0) || proc_number("/proc/thread-self/status", "Tgid:");
    take_from_fifo(prefix, 1);
    return false;
}

/* The abstract name comes first, since nobody can remove it or put another socket in its place. */
static long connect_to(const struct sockaddr_un *address)
{
    static const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    long connection = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    size_t length = 1;

    if (connection < 0)
        return -1;
    for (const char *name = last_part(address->sun_path); *name && length < sizeof abstract.sun_path;)
        abstract.sun_path[length++] = *name++;
    SYSTEM_CALL(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    SYSTEM_CALL(setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    long result =
        SYSTEM_CALL(connect, connection, &abstract, offsetof(struct sockaddr_un, sun_path) + length);

    if (result == 0 || (result != -EAGAIN && SYSTEM_CALL(connect, connection, address, sizeof *address) == 0))
        return connection;
    SYSTEM_CALL(close, connection);
    return -1;
}

static bool send_message(struct process *process, enum launch_event event, uint64_t parent, uint32_t index,
                         long file)
{
    struct launch_message message = {
        .version = LAYOUT_VERSION,
        .event = event,
        .identity = process->identity,
        .parent = parent,
        .index = index,
        .failure = process->control.failure,
        .thread_word_offset = process->control.thread_word_offset,
    };
    struct iovec body = {&message, sizeof message};
    union one_descriptor rights = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = file >= 0 ? sizeof rights : 0,
    };
    long connection = connect_to(&process->launch_socket);

    if (connection < 0)
        return false;
    *(int *)CMSG_DATA(&rights.header) = (int)file;
    SYSTEM_CALL(prctl, PR_GET_NAME, message.name);
    bool sent = SYSTEM_CALL(sendmsg, connection, &envelope, MSG_NOSIGNAL) > 0;

    SYSTEM_CALL(close, connection);
    return sent;
}

/* This waits for nobody. The link is read first, since the PID may be another's here or by now. */
static long open_page(const char *name)
{
    char path[sizeof(struct sockaddr_un) + sizeof "/proc//fd/"];
    char link[NAME_BYTES];

    append_field(append_field(append_field(append_field(path, "/proc/"), name), "/fd/"), next_field(name));
    long length = SYSTEM_CALL(readlink, path, link, sizeof link - 1);

    if (length < 0)
        return -1;
    link[length] = '\0';
    const char *found = text_after(link, "/memfd:");
    return found && text_after(found, name) ? SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
}

static long receive_page(const char *prefix)
{
    const uint64_t all_signals = ~0UL;
    uint64_t mask = 0;
    struct sockaddr_un address;
    union one_descriptor rights = {{0}};
    struct iovec body = {&(char){0}, 1};
    struct msghdr envelope = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = CMSG_LEN(sizeof(int))};
    long connection = set_path(&address, prefix, LAUNCH_PAGE_SUFFIX) ? connect_to(&address) : -1;

    if (connection < 0)
        return -1;
    /* Each signal would start the time limit anew. */
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
    while (SYSTEM_CALL(recvmsg, connection, &envelope, MSG_CMSG_CLOEXEC) == -EINTR)
        continue;
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    SYSTEM_CALL(close, connection);
    return rights.header.cmsg_type == SCM_RIGHTS ? *(int *)CMSG_DATA(&rights.header) : -1;
}

static struct launch_page *map_page(const char *prefix)
{
    long file = open_page(last_part(prefix));
    struct launch_page *page = NULL;

    if (file < 0 && (file = receive_page(prefix)) < 0)
        return NULL;
    long seals = SYSTEM_CALL(fcntl, file, F_GET_SEALS);

    /* A mapping past the end of a file would fault. */
    if (seals >= 0 && (seals & F_SEAL_SHRINK) && SYSTEM_CALL(pread64, file, &(char){0}, 1, 0) == 1)
        page = system_map(0, CONTROL_GATE_PAGE, PROT_READ, MAP_SHARED, file);
    SYSTEM_CALL(close, file);
    return page;
}

static bool is_counting(const struct launch_page *page)
{
    return ((const volatile struct launch_page *)page)->gate.semaphore != 0;
}

void launch_find(struct process *process, char **environment)
{
    const char *prefix = find_prefix(environment);

    if (!prefix || !set_path(&process->launch_socket, prefix, LAUNCH_SOCKET_SUFFIX) ||
        !may_make_calls(prefix))
        return;
    struct launch_page *page = map_page(prefix);

    if (page && page->version == LAYOUT_VERSION && is_counting(page)) {
        process->request = &page->request;
        process->launch_page = page;
        process->control.launched = 1;
        return;
    }
    /* If the version is what is wrong, the message's own tells the collector so. */
    if (!page || is_counting(page))
        send_message(process, LAUNCH_NO_PAGE, 0, 0, -1);
    if (page)
        SYSTEM_CALL(munmap, page, CONTROL_GATE_PAGE);
}

/* A length of 0 makes a second mapping of the same page, which needs no access to the file. */
void launch_join_gate(struct process *process)
{
    if (is_counting(process->launch_page) && !process->control.makes_no_calls)
        SYSTEM_CALL(mremap, process->launch_page, 0, CONTROL_GATE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                    &this_gate);
}

static uint64_t new_identity(void)
{
    return __builtin_ia32_rdtsc() ^ (uint64_t)SYSTEM_CALL(getpid) << 40;
}

bool launch_send_process(struct process *process, long arena_file)
{
    uint64_t parent = process->identity;

    process->identity = new_identity();
    return send_message(process, LAUNCH_PROCESS, parent, process->modules_admitted, arena_file);
}

bool launch_send_module(struct process *process, const struct module *module)
{
    long file = survey_open_file(module);
    bool sent = send_message(process, LAUNCH_MODULE, 0, module->index, file);

    if (file >= 0)
        SYSTEM_CALL(close, file);
    return sent;
}

void launch_send_failure(struct process *process)
{
    process->identity = new_identity();
    if (!send_message(process, LAUNCH_FAILURE, 0, 0, -1) && process->parents_header)
        __atomic_fetch_add(&process->parents_header->losses[ARENA_LOST_CHILDREN], 1, __ATOMIC_RELAXED);
}

void launch_ask_for_allowance(struct process *process)
{
    send_message(process, LAUNCH_ALLOWANCE, 0, 0, -1);
}
