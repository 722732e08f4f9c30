#include "collect/launch/launch_channel.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Leaves room for the rest of a socket's path. */
#define MAX_TEMPORARY_PATH 48
/* The bytes that the FIFO is filled with, and so the most refusals that are counted from one look to the
 * next. */
#define FIFO_BYTES PIPE_BUF
#define PAUSE_WITHOUT_DESCRIPTORS_MS 10

enum launch_file {
    MESSAGE_SOCKET,
    PAGE_SOCKET,
    REFUSAL_FIFO,
    LAUNCH_FILE_COUNT
};

struct launch_channel {
    struct gate_page *page;
    char *folder;
    int folder_file;
    char *prefix;
    char *paths[LAUNCH_FILE_COUNT];
    struct stat made[LAUNCH_FILE_COUNT];
    int message_listeners[LAUNCH_CHANNEL_LISTENERS];
    int page_listeners[LAUNCH_CHANNEL_LISTENERS];
    int fifo;
    GThread *page_server;
};

static bool anyone_can_reach(const char *folder)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    struct stat status;

    return stat(folder, &status) == 0 && (status.st_mode & S_IXOTH) &&
           (g_str_equal(parent, folder) || anyone_can_reach(parent));
}

static bool make_folder(struct launch_channel *launch_channel, GError **error)
{
    static const char *const suffixes[LAUNCH_FILE_COUNT] = {[MESSAGE_SOCKET] = LAUNCH_SOCKET_SUFFIX,
                                                            [PAGE_SOCKET] = LAUNCH_PAGE_SUFFIX,
                                                            [REFUSAL_FIFO] = LAUNCH_REFUSED_SUFFIX};
    g_autofree char *preferred = realpath(g_get_tmp_dir(), NULL);
    bool suitable = preferred && strlen(preferred) <= MAX_TEMPORARY_PATH && anyone_can_reach(preferred);
    const char *parent = suitable ? preferred : "/tmp";
    g_autofree char *folder = g_build_filename(parent, "dbmbpf-XXXXXX", NULL);

    if (!mkdtemp(folder)) {
        fail(error, DBMBPF_ERROR_SYSTEM, "cannot make a folder in %s: %s; set TMPDIR to another place",
             parent, g_strerror(errno));
        return false;
    }
    launch_channel->folder = g_steal_pointer(&folder);
    launch_channel->prefix =
        g_build_filename(launch_channel->folder, gate_page_name(launch_channel->page), NULL);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        launch_channel->paths[i] = g_strconcat(launch_channel->prefix, suffixes[i], NULL);
    launch_channel->folder_file = open(launch_channel->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* systemd-tmpfiles leaves a locked folder alone, however old. */
    flock(launch_channel->folder_file, LOCK_SH | LOCK_NB);
    return chmod(launch_channel->folder, 0711) == 0 ||
           fail_errno(error, errno, "cannot open up %s", launch_channel->folder);
}

static bool listen_at(const struct sockaddr_un *address, socklen_t size, int *fd)
{
    *fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    return *fd >= 0 && bind(*fd, (const struct sockaddr *)address, size) == 0 && listen(*fd, INT_MAX) == 0;
}

static bool listen_by_name(const char *path, int *fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_autofree char *name = g_path_get_basename(path);
    size_t length = g_strlcpy(address.sun_path + 1, name, sizeof(address.sun_path) - 1);

    return listen_at(&address, offsetof(struct sockaddr_un, sun_path) + 1 + length, fd);
}

static bool make_listeners(const char *path, int listeners[LAUNCH_CHANNEL_LISTENERS], GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    return (listen_by_name(path, &listeners[0]) && listen_at(&address, sizeof(address), &listeners[1]) &&
            chmod(path, 0666) == 0) ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot listen at %s: %s; set TMPDIR to another place", path,
                g_strerror(errno));
}

static bool fill_fifo(int fifo)
{
    static const char bytes[FIFO_BYTES];

    return write(fifo, bytes, sizeof(bytes)) == sizeof(bytes);
}

static bool make_fifo(struct launch_channel *launch_channel, GError **error)
{
    const char *path = launch_channel->paths[REFUSAL_FIFO];

    launch_channel->fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    return (launch_channel->fifo >= 0 && fchmod(launch_channel->fifo, 0444) == 0 &&
            fill_fifo(launch_channel->fifo)) ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot make a FIFO in %s: %s; set TMPDIR to another place",
                launch_channel->folder, g_strerror(errno));
}

/* A full disk does not stop a launch, since only the old programs need this. */
static void write_old_page(const struct launch_channel *launch_channel)
{
    g_autofree char *path = g_strconcat(launch_channel->prefix, LAUNCH_OLD_PAGE_SUFFIX, NULL);
    g_auto(Descriptor) file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct launch_page page = gate_page_for_old_programs();

    if (write(file, &page, sizeof(page)) == sizeof(page))
        fchmod(file, 0644);
}

static void send_page(int listener, int page)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    g_auto(Descriptor) connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &page, sizeof(page));
    if (connection >= 0)
        sendmsg(connection, &message, MSG_NOSIGNAL);
    else if (errno != EAGAIN)
        sleep_ms(PAUSE_WITHOUT_DESCRIPTORS_MS);
}

/* A thread of its own, so that a program that starts never waits for the collector's other work. */
static void *serve_page(void *data)
{
    const struct launch_channel *launch_channel = data;
    struct pollfd listeners[LAUNCH_CHANNEL_LISTENERS] = {
        {.fd = launch_channel->page_listeners[0], .events = POLLIN},
        {.fd = launch_channel->page_listeners[1], .events = POLLIN}};

    while (!(listeners[0].revents & POLLHUP)) {
        poll(listeners, LAUNCH_CHANNEL_LISTENERS, -1);
        for (int i = 0; i < LAUNCH_CHANNEL_LISTENERS; i++) {
            if (listeners[i].revents & POLLIN)
                send_page(listeners[i].fd, gate_page_fd(launch_channel->page));
        }
    }
    return NULL;
}

static bool make_files(struct launch_channel *launch_channel, GError **error)
{
    if (!make_folder(launch_channel, error) ||
        !make_listeners(launch_channel->paths[MESSAGE_SOCKET], launch_channel->message_listeners, error) ||
        !make_listeners(launch_channel->paths[PAGE_SOCKET], launch_channel->page_listeners, error) ||
        !make_fifo(launch_channel, error))
        return false;
    write_old_page(launch_channel);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        lstat(launch_channel->paths[i], &launch_channel->made[i]);
    return true;
}

struct launch_channel *launch_channel_new(const struct control_request *request, GError **error)
{
    struct launch_channel *launch_channel = g_new(struct launch_channel, 1);

    *launch_channel = (struct launch_channel){
        .folder_file = -1, .message_listeners = {-1, -1}, .page_listeners = {-1, -1}, .fifo = -1};
    if ((launch_channel->page = gate_page_new(request, error)) && make_files(launch_channel, error) &&
        (launch_channel->page_server = g_thread_try_new("page", serve_page, launch_channel, error)))
        return launch_channel;
    launch_channel_free(launch_channel);
    return NULL;
}

/* By descriptor, since another user may have made a folder under the name of one that was removed. */
static void remove_folder(const struct launch_channel *launch_channel)
{
    g_autofree char *path = descriptor_path(launch_channel->folder_file);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);

    for (const char *name; entries && (name = g_dir_read_name(entries));)
        unlinkat(launch_channel->folder_file, name, 0);
    rmdir(launch_channel->folder);
}

void launch_channel_free(struct launch_channel *launch_channel)
{
    if (launch_channel->page_server) {
        shutdown(launch_channel->page_listeners[0], SHUT_RDWR);
        g_thread_join(launch_channel->page_server);
    }
    g_clear_pointer(&launch_channel->page, gate_page_free);
    for (int i = 0; i < LAUNCH_CHANNEL_LISTENERS; i++) {
        descriptor_close(&launch_channel->message_listeners[i]);
        descriptor_close(&launch_channel->page_listeners[i]);
    }
    descriptor_close(&launch_channel->fifo);
    if (launch_channel->folder)
        remove_folder(launch_channel);
    descriptor_close(&launch_channel->folder_file);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        g_free(launch_channel->paths[i]);
    g_free(launch_channel->folder);
    g_free(launch_channel->prefix);
    g_free(launch_channel);
}

const char *launch_channel_prefix(const struct launch_channel *launch_channel)
{
    return launch_channel->prefix;
}

const int *launch_channel_listeners(const struct launch_channel *launch_channel)
{
    return launch_channel->message_listeners;
}

/* New bytes go in before the old ones come out, so that no process finds the FIFO empty meanwhile. */
unsigned launch_channel_take_refusals(struct launch_channel *launch_channel)
{
    char bytes[FIFO_BYTES];
    int left = FIFO_BYTES;

    ioctl(launch_channel->fifo, FIONREAD, &left);
    if (left < FIFO_BYTES && fill_fifo(launch_channel->fifo))
        (void)!read(launch_channel->fifo, bytes, (size_t)left);
    /* Root may have written to it. */
    for (int extra = left - FIFO_BYTES; extra > 0; extra -= FIFO_BYTES)
        (void)!read(launch_channel->fifo, bytes, MIN((size_t)extra, sizeof(bytes)));
    return (unsigned)(FIFO_BYTES - MIN(left, FIFO_BYTES));
}

bool launch_channel_is_intact(const struct launch_channel *launch_channel)
{
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++) {
        const struct stat *made = &launch_channel->made[i];
        struct stat named;

        if (lstat(launch_channel->paths[i], &named) != 0 || named.st_dev != made->st_dev ||
            named.st_ino != made->st_ino || (named.st_mode & made->st_mode) != made->st_mode)
            return false;
    }
    return true;
}

void launch_channel_switch_burst(void *data, uint32_t burst)
{
    gate_page_switch_burst(((struct launch_channel *)data)->page, burst);
}

void launch_channel_renew_heartbeat(struct launch_channel *launch_channel, uint64_t until)
{
    gate_page_renew_heartbeat(launch_channel->page, until);
}

void launch_channel_alert_threads(struct launch_channel *launch_channel)
{
    gate_page_advance_epoch(launch_channel->page);
}

void launch_channel_withdraw(struct launch_channel *launch_channel)
{
    gate_page_withdraw(launch_channel->page);
}

void launch_channel_lower_gate(struct launch_channel *launch_channel)
{
    gate_page_lower(launch_channel->page);
}
