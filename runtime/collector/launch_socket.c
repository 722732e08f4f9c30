#include "collector/launch_socket.h"

#include "arch/arch.h"
#include "collector/status.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "layout/types.h"
#include "modules/module_file.h"
#include "state/arena_access.h"
#include "system/system_call.h"
#include "system/utility.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/time.h>

/* How long to wait for a collector that is stopped, or has fallen thousands of messages behind. */
#define TIMEOUT_SECONDS 2

bool launch_set_path(struct sockaddr_un *address, const char *prefix, const char *suffix)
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

/* It tries the abstract name first, since nobody can remove that or put another socket in its place. */
long launch_connect(const struct sockaddr_un *address)
{
    static const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    long connection = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    size_t length = 1;

    if (connection < 0)
        return -1;
    for (const char *name = path_last_part(address->sun_path); *name && length < sizeof abstract.sun_path;)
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

bool launch_send_packet(long connection, const void *data, size_t size, long file)
{
    struct iovec body = {(void *)data, size};
    union one_descriptor rights = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr parts = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = file >= 0 ? sizeof rights : 0,
    };

    *(int *)CMSG_DATA(&rights.header) = (int)file;
    return SYSTEM_CALL(sendmsg, connection, &parts, MSG_NOSIGNAL) > 0;
}

long launch_receive_packet(long connection, void *data, size_t size)
{
    union one_descriptor rights = {{0}};
    struct iovec body = {data, size};
    struct msghdr parts = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = CMSG_LEN(sizeof(int))};
    long received = 0;

    while ((received = SYSTEM_CALL(recvmsg, connection, &parts, MSG_CMSG_CLOEXEC)) == -EINTR)
        continue;
    if (received <= 0)
        return received == -EAGAIN ? LAUNCH_TIMED_OUT : LAUNCH_NO_ANSWER;
    return rights.header.cmsg_type == SCM_RIGHTS ? *(int *)CMSG_DATA(&rights.header) : LAUNCH_NO_DESCRIPTOR;
}

/* Returns the connection, or -1. `file` goes along unless it is negative. */
static long launch_open_with(struct runtime_process *process, enum launch_event event, uint64_t parent,
                             uint32_t index, long file)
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
    long connection = launch_connect(&process->launch_socket);

    if (connection < 0)
        return -1;
    SYSTEM_CALL(prctl, PR_GET_NAME, message.name);
    if (launch_send_packet(connection, &message, sizeof message, file))
        return connection;
    SYSTEM_CALL(close, connection);
    return -1;
}

static bool launch_send(struct runtime_process *process, enum launch_event event, uint64_t parent,
                        uint32_t index, long file)
{
    long connection = launch_open_with(process, event, parent, index, file);

    if (connection >= 0)
        SYSTEM_CALL(close, connection);
    return connection >= 0;
}

static uint64_t new_identity(void)
{
    return arch_cycles() ^ (uint64_t)SYSTEM_CALL(getpid) << 40;
}

bool launch_send_process(struct runtime_process *process, long arena_file)
{
    uint64_t parent = process->identity;

    process->identity = new_identity();
    return launch_send(process, LAUNCH_PROCESS, parent, process->modules_admitted, arena_file);
}

bool launch_send_module(struct runtime_process *process, const struct runtime_module *module)
{
    long file = module_file_open(module);
    bool sent = launch_send(process, LAUNCH_MODULE, 0, module->index, file);

    if (file >= 0)
        SYSTEM_CALL(close, file);
    return sent;
}

void launch_send_failure(struct runtime_process *process)
{
    process->identity = new_identity();
    if (!launch_send(process, LAUNCH_FAILURE, 0, 0, -1) && process->parents_header)
        arena_header_count_loss(process->parents_header, ARENA_LOST_CHILDREN);
}

void launch_send_no_page(struct runtime_process *process)
{
    launch_send(process, LAUNCH_NO_PAGE, 0, 0, -1);
}

void launch_ask_for_allowance(struct runtime_process *process)
{
    launch_send(process, LAUNCH_ALLOWANCE, 0, 0, -1);
}

#ifdef RUNTIME_IN_DISPATCHER
void launch_send_file(struct runtime_process *process, long file)
{
    launch_send(process, LAUNCH_ANNOTATED_FILE, 0, 0, file);
}

long launch_ask(struct runtime_process *process, enum launch_event event, long file)
{
    long thread = SYSTEM_CALL(gettid);
    long connection =
        launch_open_with(process, event, 0, thread == SYSTEM_CALL(getpid) ? 0 : (uint32_t)thread, file);
    long answer = LAUNCH_TIMED_OUT;

    /* After Ctrl-Z and `fg` the heartbeat is old too, so the first wait does not depend on it. */
    for (int i = 0;
         i < PATIENT_TIMEOUTS && answer == LAUNCH_TIMED_OUT && (i < 2 || collector_is_listening(process));
         i++)
        answer = launch_receive_packet(connection, &(char){0}, 1);
    SYSTEM_CALL(close, connection);
    return answer == LAUNCH_TIMED_OUT ? LAUNCH_NO_ANSWER : answer;
}
#endif
