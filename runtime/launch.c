/* The process's side of `record -- COMMAND`; layout/control.h has the protocol. */
#include "process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

/* How long to wait for a collector that has fallen thousands of messages behind. */
#define SEND_TIMEOUT_SECONDS 2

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

static struct launch_page *map_page(const char *path)
{
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct launch_page *page = NULL;

    if (file < 0)
        return NULL;
    /* A mapping past the end of a file would fault. */
    if (SYSTEM_CALL(read, file, &(char){0}, 1) == 1)
        page = system_map(0, CONTROL_GATE_PAGE, PROT_READ, MAP_SHARED, file);
    SYSTEM_CALL(close, file);
    return page;
}

static bool is_counting(const struct launch_page *page)
{
    return ((const volatile struct launch_page *)page)->gate.semaphore != 0;
}

static void tell_of_refusal(struct process *process, const char *prefix)
{
    if (!set_path(&process->launch_socket, prefix, LAUNCH_REFUSED_SUFFIX))
        return;
    long file =
        SYSTEM_CALL(openat, AT_FDCWD, process->launch_socket.sun_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file >= 0)
        SYSTEM_CALL(close, file);
}

static bool can_join(struct process *process, const struct launch_page *page, const char *prefix)
{
    if (!is_counting(page) || !set_path(&process->launch_socket, prefix, LAUNCH_SOCKET_SUFFIX))
        return false;
    if (sandbox_filter_count() > page->trusted_filters) {
        tell_of_refusal(process, prefix);
        return false;
    }
    /* The message's own version tells the collector what is wrong. */
    if (page->version != LAYOUT_VERSION)
        launch_send_failure(process);
    return page->version == LAYOUT_VERSION;
}

void launch_find(struct process *process, char **environment)
{
    const char *prefix = find_prefix(environment);

    if (!prefix || !set_path(&process->launch_socket, prefix, LAUNCH_PAGE_SUFFIX))
        return;
    struct launch_page *page = map_page(process->launch_socket.sun_path);

    if (!page)
        return;
    if (!can_join(process, page, prefix)) {
        SYSTEM_CALL(munmap, page, CONTROL_GATE_PAGE);
        return;
    }
    process->request = &page->request;
    process->launch_page = page;
    process->control.launched = 1;
}

/* A length of 0 makes a second mapping of the same page, which needs no access to the file. */
void launch_join_gate(struct process *process)
{
    if (is_counting(process->launch_page) && !process->control.makes_no_calls)
        SYSTEM_CALL(mremap, process->launch_page, 0, CONTROL_GATE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                    &this_gate);
}

/* The abstract name is for a process that has changed its root since it started. */
static bool connect_to_collector(const struct process *process, long connection)
{
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    size_t length = 0;

    if (SYSTEM_CALL(connect, connection, &process->launch_socket, sizeof process->launch_socket) == 0)
        return true;
    for (const char *path = process->launch_socket.sun_path; *path; path++) {
        length = *path == '/' ? 0 : length + 1;
        abstract.sun_path[length] = length ? *path : '\0';
    }
    return SYSTEM_CALL(connect, connection, &abstract, offsetof(struct sockaddr_un, sun_path) + 1 + length) ==
           0;
}

static bool send_message(struct process *process, enum launch_event event, uint64_t parent, uint32_t index,
                         long file)
{
    static const struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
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
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } rights = {{.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = file >= 0 ? sizeof rights : 0,
    };
    long connection = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);

    if (connection < 0)
        return false;
    *(int *)CMSG_DATA(&rights.header) = (int)file;
    SYSTEM_CALL(prctl, PR_GET_NAME, message.name);
    SYSTEM_CALL(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    bool sent = connect_to_collector(process, connection) &&
                SYSTEM_CALL(sendmsg, connection, &envelope, MSG_NOSIGNAL) > 0;

    SYSTEM_CALL(close, connection);
    return sent;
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
    const char *path = module->is_executable ? "/proc/self/exe" : module->path;
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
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
