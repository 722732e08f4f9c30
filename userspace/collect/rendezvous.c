#include "collect/rendezvous.h"

#include "collect/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* Leaves room for the rest of the socket's path. */
#define MAX_TEMPORARY_PATH 48

G_STATIC_ASSERT(sizeof(pthread_mutex_t) <= sizeof(((struct launch_page *)NULL)->mutex));

struct rendezvous {
    char *folder;
    char *prefix;
    char *page_path;
    char *socket_path;
    struct launch_page *page;
    int listener;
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
    return chmod(rendezvous->folder, 0711) == 0 ||
           fail_errno(error, errno, "cannot open up %s", rendezvous->folder);
}

static bool make_page(struct rendezvous *rendezvous, const struct control_request *request, GError **error)
{
    g_auto(Descriptor) file = open(rendezvous->page_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *page = MAP_FAILED;

    /* Space is reserved first, since a store to a mapping on a full disk is fatal. */
    if (file >= 0 && fchmod(file, 0644) == 0 && (errno = posix_fallocate(file, 0, CONTROL_GATE_PAGE)) == 0)
        page = mmap(NULL, CONTROL_GATE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED)
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write in %s: %s; set TMPDIR to another place",
                    rendezvous->folder, g_strerror(errno));
    rendezvous->page = page;
    *rendezvous->page = (struct launch_page){.version = LAYOUT_VERSION, .request = *request};
    return true;
}

static bool make_listener(struct rendezvous *rendezvous, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = rendezvous->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    g_strlcpy(address.sun_path, rendezvous->socket_path, sizeof(address.sun_path));
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    return (fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
            chmod(rendezvous->socket_path, 0666) == 0 && listen(fd, INT_MAX) == 0) ||
           fail_errno(error, errno, "cannot listen on a socket in %s", rendezvous->folder);
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* The gate's semaphore is the low half of the ID of the thread that holds the mutex. */
static void *hold_gate(void *data)
{
    struct rendezvous *rendezvous = data;
    pthread_mutex_t *mutex = (pthread_mutex_t *)rendezvous->page->mutex;
    bool held = (__u16)gettid() != 0 && pthread_mutex_lock(mutex) == 0;

    rendezvous->held = held;
    sem_post(&rendezvous->answered);
    if (held) {
        wait_for(&rendezvous->released);
        pthread_mutex_unlock(mutex);
    }
    return NULL;
}

static bool raise_gate(struct rendezvous *rendezvous, GError **error)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int number = pthread_mutex_init((pthread_mutex_t *)rendezvous->page->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);

    for (int attempt = 0; number == 0 && attempt < 8; attempt++) {
        rendezvous->holder = g_thread_try_new("gate", hold_gate, rendezvous, error);
        if (!rendezvous->holder)
            return false;
        wait_for(&rendezvous->answered);
        if (rendezvous->held)
            return true;
        g_thread_join(g_steal_pointer(&rendezvous->holder));
    }
    return fail_errno(error, number ? number : EAGAIN, "cannot hold a robust mutex");
}

struct rendezvous *rendezvous_new(const struct control_request *request, GError **error)
{
    struct rendezvous *rendezvous = g_new0(struct rendezvous, 1);

    rendezvous->listener = -1;
    sem_init(&rendezvous->answered, 0, 0);
    sem_init(&rendezvous->released, 0, 0);
    if (make_folder(rendezvous, error) && make_page(rendezvous, request, error) &&
        make_listener(rendezvous, error) && raise_gate(rendezvous, error))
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
    descriptor_close(&rendezvous->listener);
    if (rendezvous->page)
        munmap(rendezvous->page, CONTROL_GATE_PAGE);
    if (rendezvous->folder) {
        unlink(rendezvous->page_path);
        unlink(rendezvous->socket_path);
        rmdir(rendezvous->folder);
    }
    sem_destroy(&rendezvous->answered);
    sem_destroy(&rendezvous->released);
    g_free(rendezvous->folder);
    g_free(rendezvous->prefix);
    g_free(rendezvous->page_path);
    g_free(rendezvous->socket_path);
    g_free(rendezvous);
}

const char *rendezvous_prefix(const struct rendezvous *rendezvous)
{
    return rendezvous->prefix;
}

int rendezvous_listener(const struct rendezvous *rendezvous)
{
    return rendezvous->listener;
}
