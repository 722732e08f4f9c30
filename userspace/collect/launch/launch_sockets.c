#include "collect/launch/launch_sockets.h"

#include "base/packet.h"
#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "layout/translation.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Leaves room for the rest of a socket's path, which may have 107 bytes in all. */
#define MAX_TEMPORARY_PATH 48
/* The FIFO is kept full, and each refusal takes one byte out. So this is the most between two polls. */
#define FIFO_BYTES PIPE_BUF
#define PAUSE_WITHOUT_DESCRIPTORS_MS 10

enum launch_file {
    MESSAGE_SOCKET,
    PAGE_SOCKET,
    TWINS_SOCKET,
    REFUSAL_FIFO,
    LAUNCH_FILE_COUNT
};

struct launch_sockets {
    const struct gate_page *page;
    char *folder;
    int folder_file;
    char *prefix;
    char *paths[LAUNCH_FILE_COUNT];
    struct stat made[LAUNCH_FILE_COUNT]; /* each file as it was made, to notice a replacement */
    int message_listeners[LAUNCH_SOCKETS_LISTENERS];
    int page_listeners[LAUNCH_SOCKETS_LISTENERS];
    int twins_listeners[LAUNCH_SOCKETS_LISTENERS];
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

static bool make_folder(struct launch_sockets *sockets, GError **error)
{
    static const char *const suffixes[LAUNCH_FILE_COUNT] = {[MESSAGE_SOCKET] = LAUNCH_SOCKET_SUFFIX,
                                                            [PAGE_SOCKET] = LAUNCH_PAGE_SUFFIX,
                                                            [TWINS_SOCKET] = LAUNCH_TWINS_SUFFIX,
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
    sockets->folder = g_steal_pointer(&folder);
    sockets->prefix = g_build_filename(sockets->folder, gate_page_name(sockets->page), NULL);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        sockets->paths[i] = g_strconcat(sockets->prefix, suffixes[i], NULL);
    sockets->folder_file = open(sockets->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* systemd-tmpfiles leaves a locked folder alone, however old. */
    flock(sockets->folder_file, LOCK_SH | LOCK_NB);
    return chmod(sockets->folder, 0711) == 0 ||
           fail_errno(error, errno, "cannot open up %s", sockets->folder);
}

static bool listen_at(const struct sockaddr_un *address, socklen_t size, int *fd)
{
    *fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    return *fd >= 0 && bind(*fd, (const struct sockaddr *)address, size) == 0 && listen(*fd, INT_MAX) == 0;
}

/* Listens at the abstract name, which is the last part of the path. */
static bool listen_by_name(const char *path, int *fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_autofree char *name = g_path_get_basename(path);
    size_t length = g_strlcpy(address.sun_path + 1, name, sizeof(address.sun_path) - 1);

    return listen_at(&address, offsetof(struct sockaddr_un, sun_path) + 1 + length, fd);
}

static bool make_listeners(const char *path, int listeners[LAUNCH_SOCKETS_LISTENERS], GError **error)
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

static bool make_fifo(struct launch_sockets *sockets, GError **error)
{
    const char *path = sockets->paths[REFUSAL_FIFO];

    sockets->fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    return (sockets->fifo >= 0 && fchmod(sockets->fifo, 0444) == 0 && fill_fifo(sockets->fifo)) ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot make a FIFO in %s: %s; set TMPDIR to another place",
                sockets->folder, g_strerror(errno));
}

/*
 * Failures are ignored. Only programs of layout 3 need this file, and a full disk should not stop a launch.
 */
static void write_old_page(const struct launch_sockets *sockets)
{
    g_autofree char *path = g_strconcat(sockets->prefix, LAUNCH_OLD_PAGE_SUFFIX, NULL);
    g_auto(Descriptor) file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct launch_page page = gate_page_for_old_programs();

    if (write(file, &page, sizeof(page)) == sizeof(page))
        fchmod(file, 0644);
}

static void send_page(int listener, int page)
{
    g_auto(Descriptor) connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (connection >= 0)
        packet_send(connection, "", 1, &page, 1);
    else if (errno != EAGAIN)
        sleep_ms(PAUSE_WITHOUT_DESCRIPTORS_MS);
}

/*
 * It has its own thread, so that a starting program never waits for the collector's other work. It ends when
 * launch_sockets_free() shuts the first listener down.
 */
static void *serve_page(void *data)
{
    const struct launch_sockets *sockets = data;
    struct pollfd listeners[LAUNCH_SOCKETS_LISTENERS] = {
        {.fd = sockets->page_listeners[0], .events = POLLIN},
        {.fd = sockets->page_listeners[1], .events = POLLIN}};

    while (!(listeners[0].revents & POLLHUP)) {
        poll(listeners, LAUNCH_SOCKETS_LISTENERS, -1);
        for (int i = 0; i < LAUNCH_SOCKETS_LISTENERS; i++) {
            if (listeners[i].revents & POLLIN)
                send_page(listeners[i].fd, gate_page_fd(sockets->page));
        }
    }
    return NULL;
}

static bool make_files(struct launch_sockets *sockets, GError **error)
{
    if (!make_folder(sockets, error) ||
        !make_listeners(sockets->paths[MESSAGE_SOCKET], sockets->message_listeners, error) ||
        !make_listeners(sockets->paths[PAGE_SOCKET], sockets->page_listeners, error) ||
        !make_listeners(sockets->paths[TWINS_SOCKET], sockets->twins_listeners, error) ||
        !make_fifo(sockets, error))
        return false;
    write_old_page(sockets);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        lstat(sockets->paths[i], &sockets->made[i]);
    return true;
}

struct launch_sockets *launch_sockets_new(const struct gate_page *page, GError **error)
{
    struct launch_sockets *sockets = g_new(struct launch_sockets, 1);

    *sockets = (struct launch_sockets){.page = page,
                                       .folder_file = -1,
                                       .message_listeners = {-1, -1},
                                       .page_listeners = {-1, -1},
                                       .twins_listeners = {-1, -1},
                                       .fifo = -1};
    if (make_files(sockets, error) &&
        (sockets->page_server = g_thread_try_new("page", serve_page, sockets, error)))
        return sockets;
    launch_sockets_free(sockets);
    return NULL;
}

/* It is emptied through its descriptor, since another user may have put a new folder in its place. */
static void remove_folder(const struct launch_sockets *sockets)
{
    g_autofree char *path = descriptor_path(sockets->folder_file);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);

    for (const char *name; entries && (name = g_dir_read_name(entries));)
        unlinkat(sockets->folder_file, name, 0);
    rmdir(sockets->folder);
}

void launch_sockets_free(struct launch_sockets *sockets)
{
    if (sockets->page_server) {
        shutdown(sockets->page_listeners[0], SHUT_RDWR);
        g_thread_join(sockets->page_server);
    }
    for (int i = 0; i < LAUNCH_SOCKETS_LISTENERS; i++) {
        descriptor_close(&sockets->message_listeners[i]);
        descriptor_close(&sockets->page_listeners[i]);
        descriptor_close(&sockets->twins_listeners[i]);
    }
    descriptor_close(&sockets->fifo);
    if (sockets->folder)
        remove_folder(sockets);
    descriptor_close(&sockets->folder_file);
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++)
        g_free(sockets->paths[i]);
    g_free(sockets->folder);
    g_free(sockets->prefix);
    g_free(sockets);
}

const char *launch_sockets_prefix(const struct launch_sockets *sockets)
{
    return sockets->prefix;
}

const int *launch_sockets_listeners(const struct launch_sockets *sockets)
{
    return sockets->message_listeners;
}

const int *launch_sockets_twins_listeners(const struct launch_sockets *sockets)
{
    return sockets->twins_listeners;
}

/* New bytes go in before the old ones come out, so that no process finds the FIFO empty meanwhile. */
unsigned launch_sockets_take_refusals(struct launch_sockets *sockets)
{
    char bytes[FIFO_BYTES];
    int left = FIFO_BYTES;

    ioctl(sockets->fifo, FIONREAD, &left);
    if (left < FIFO_BYTES && fill_fifo(sockets->fifo))
        (void)!read(sockets->fifo, bytes, (size_t)left);
    /* Root can write to the FIFO in spite of its mode. Such bytes would hide later refusals. */
    for (int extra = left - FIFO_BYTES; extra > 0; extra -= FIFO_BYTES)
        (void)!read(sockets->fifo, bytes, MIN((size_t)extra, sizeof(bytes)));
    return (unsigned)(FIFO_BYTES - MIN(left, FIFO_BYTES));
}

bool launch_sockets_is_intact(const struct launch_sockets *sockets)
{
    for (int i = 0; i < LAUNCH_FILE_COUNT; i++) {
        const struct stat *made = &sockets->made[i];
        struct stat named;

        if (lstat(sockets->paths[i], &named) != 0 || named.st_dev != made->st_dev ||
            named.st_ino != made->st_ino || (named.st_mode & made->st_mode) != made->st_mode)
            return false;
    }
    return true;
}
