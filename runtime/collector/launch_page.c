#include "collector/launch_page.h"

#include "arch/arch.h"
#include "collector/launch_socket.h"
#include "layout/control.h"
#include "layout/types.h"
#include "system/proc.h"
#include "system/system_call.h"
#include "system/utility.h"

#include <fcntl.h>

/* Enough for the page's link in /proc, and for what that leads to. */
#define NAME_BYTES 80

/* The variable's value, FOLDER/PID-FD-FILTERS-RANDOM, or NULL. Its last part is called `name` below. */
static const char *find_prefix(char **environment)
{
    for (; environment && *environment; environment++) {
        const char *value = text_after(*environment, LAUNCH_VARIABLE "=");

        if (value)
            return value;
    }
    return NULL;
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

/* The number of seccomp filters that the collector itself runs under, and which therefore allow our calls. */
static uint64_t trusted_filters(const char *name)
{
    return text_to_number(next_field(next_field(name)));
}

/* Reads 0 or 1 bytes from the FIFO of LAUNCH_REFUSED_SUFFIX. False if that cannot be opened. */
static bool take_from_fifo(const char *prefix, long bytes)
{
    struct sockaddr_un path;
    long file = launch_set_path(&path, prefix, LAUNCH_REFUSED_SUFFIX)
                    ? SYSTEM_CALL(openat, AT_FDCWD, path.sun_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                    : -1;

    if (file < 0)
        return false;
    SYSTEM_CALL(read, file, &(char){0}, bytes);
    SYSTEM_CALL(close, file);
    return true;
}

/* A process with a filter of its own must not risk the socket calls, and takes a byte from the FIFO to tell
 * the collector so. Without /proc the filters cannot be counted. A process that cannot see the collector's
 * folder either is then taken to be in a sandbox. */
static bool may_contact_collector(const char *prefix)
{
#ifdef RUNTIME_IN_DISPATCHER
    /* The dispatcher of the program before has checked each filter, or this one would not be here. */
    if (prefix)
        return true;
#endif
    if (proc_filter_count() <= trusted_filters(path_last_part(prefix)))
        return take_from_fifo(prefix, 0) || proc_number("/proc/thread-self/status", "Tgid:");
    take_from_fifo(prefix, 1);
    return false;
}

/* Opens the page as /proc/PID/fd/FD, which needs no answer from the collector. The link's text is checked
 * first, since the PID may be another process's in this namespace, or by now. */
static long open_page(const char *name)
{
    char path[sizeof(struct sockaddr_un) + sizeof "/proc//fd/"];
    char link[NAME_BYTES];

    append_field(append_field(append_field(append_field(path, "/proc/"), name), "/fd/"), next_field(name));
    long length = arch_read_link(path, link, sizeof link - 1);

    if (length < 0)
        return -1;
    link[length] = '\0';
    const char *found = text_after(link, "/memfd:");
    return found && text_after(found, name) ? SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
}

/* Asks the collector for the page's descriptor. Returns a negative number if none comes. */
static long receive_page(const char *prefix)
{
    uint64_t mask = 0;
    struct sockaddr_un address;
    long connection = launch_set_path(&address, prefix, LAUNCH_PAGE_SUFFIX) ? launch_connect(&address) : -1;

    if (connection < 0)
        return -1;
    system_block_signals(&mask);
    long file = launch_receive_packet(connection, &(char){0}, 1);

    system_restore_signals(&mask);
    SYSTEM_CALL(close, connection);
    return file;
}

static struct launch_page *map_page(const char *prefix)
{
    long file = open_page(path_last_part(prefix));
    struct launch_page *page = NULL;

    if (file < 0 && (file = receive_page(prefix)) < 0)
        return NULL;
    long seals = SYSTEM_CALL(fcntl, file, F_GET_SEALS);

    /* A read past the end of a mapped file would fault, so the file must not be empty or able to shrink. */
    if (seals >= 0 && (seals & F_SEAL_SHRINK) && SYSTEM_CALL(pread64, file, &(char){0}, 1, 0) == 1)
        page = system_map(0, CONTROL_GATE_PAGE, PROT_READ, MAP_SHARED, file);
    SYSTEM_CALL(close, file);
    return page;
}

static bool page_is_active(const struct launch_page *page)
{
    return ((const volatile struct launch_page *)page)->gate.semaphore != 0;
}

void launch_find(struct runtime_process *process, char **environment)
{
    const char *prefix = find_prefix(environment);

    if (!prefix || !launch_set_path(&process->launch_socket, prefix, LAUNCH_SOCKET_SUFFIX) ||
        !may_contact_collector(prefix))
        return;
    struct launch_page *page = map_page(prefix);

    if (page && page->version == LAYOUT_VERSION && page_is_active(page)) {
        process->request = &page->request;
        process->launch_page = page;
        process->control.launched = 1;
        return;
    }
    /* If the page has another version, the collector learns that from the version in this message. */
    if (!page || page_is_active(page))
        launch_send_no_page(process);
    if (page)
        SYSTEM_CALL(munmap, page, CONTROL_GATE_PAGE);
}

/* With an old length of 0, mremap() makes a second mapping of the same page, and needs no descriptor. */
void launch_join_gate(struct runtime_process *process)
{
    if (page_is_active(process->launch_page) && !process->control.makes_no_calls)
        SYSTEM_CALL(mremap, process->launch_page, 0, CONTROL_GATE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                    &this_gate);
}
