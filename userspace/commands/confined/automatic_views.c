#include "commands/confined/automatic_views.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "collect/workers/worker.h"
#include "commands/cli/messages.h"
#include "output/sql/views.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

/* A larger recording gets no views, since people would wait for something that they may not want. */
#define MAX_BYTES (8 << 20)
#define MAX_SECONDS 10
#define READER_PATIENCE (2 * NS_PER_SECOND)
#define READER_POLL_MS 10
/*
 * Of SQLite's file format: its smallest page, the offset of the byte that is 1 unless the file has a
 * write-ahead log, and the range of bytes that it locks.
 */
#define PAGE_BYTES 512
#define HEADER_JOURNAL_MODE 18
#define LOCK_START 0x40000000
#define LOCK_BYTES 512

/* Returns NULL if the file cannot be read, or does not have exactly this size. */
static GBytes *read_whole(int file, size_t size)
{
    g_autofree char *bytes = g_malloc(size + 1);

    return pread(file, bytes, size + 1, 0) == (ssize_t)size ? g_bytes_new_take(g_steal_pointer(&bytes), size)
                                                            : NULL;
}

/* This runs in the worker. */
static bool add_views(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_autoptr(GBytes) recording = read_whole(job->files[0], job->number);

    return recording ? views_add_to_copy(job->text, recording, output, error)
                     : fail_errno(error, errno, "cannot read its copy");
}

/* The worker gets a copy, since the file may be on a server that would not let it read. */
static GBytes *run_worker(const char *name, GBytes *before, int stop, GError **error)
{
    size_t size = g_bytes_get_size(before);
    g_auto(Descriptor) copy = memfd_create("recording", MFD_CLOEXEC);

    if (write(copy, g_bytes_get_data(before, NULL), size) != (ssize_t)size) {
        fail_errno(error, errno, "cannot copy it");
        return NULL;
    }
    struct worker_job job = {.run = add_views,
                             .files = {copy},
                             .file_count = 1,
                             .number = size,
                             .limits = worker_limits_for(copy, -1)};

    job.limits.seconds = job.limits.cpu_seconds = MAX_SECONDS;
    g_strlcpy(job.text, name, sizeof(job.text));
    return worker_run(&job, stop, NULL, error);
}

/* Takes the lock that SQLite takes to write, so that no reader sees the file half changed. */
static bool lock_out_readers(int file)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCK_START, .l_len = LOCK_BYTES};

    for (uint64_t deadline = now_ns() + READER_PATIENCE;
         fcntl(file, F_OFD_SETLK, &lock) != 0 && errno == EAGAIN;) {
        if (now_ns() >= deadline)
            return false;
        sleep_ms(READER_POLL_MS);
    }
    return true;
}

/*
 * Appends the new pages, and then writes the old pages that changed, from the last to the header. Nothing
 * refers to the new pages before that, so a full disk leaves the recording as it was.
 */
static bool write_changes(int file, GBytes *before, GBytes *after, GError **error)
{
    size_t old_size;
    size_t size;
    const char *old = g_bytes_get_data(before, &old_size);
    const char *bytes = g_bytes_get_data(after, &size);

    if (size < old_size || size % PAGE_BYTES || memcmp(old, bytes, HEADER_JOURNAL_MODE + 1) != 0)
        return fail(error, DBMBPF_ERROR_DAMAGED, "the worker did not give back a recording");
    errno = ENOSPC;
    /* A kill may cut the write short, and the file must not end within a page. */
    bool is_written =
        ftruncate(file, (off_t)size) == 0 &&
        pwrite(file, bytes + old_size, size - old_size, (off_t)old_size) == (ssize_t)(size - old_size);
    if (!is_written) {
        fail_errno(error, errno, "cannot write them");
        (void)!ftruncate(file, (off_t)old_size);
        return false;
    }
    for (size_t end = old_size, start = end; end > 0 && is_written; end = start) {
        while (start > 0 && memcmp(old + start - PAGE_BYTES, bytes + start - PAGE_BYTES, PAGE_BYTES) != 0)
            start -= PAGE_BYTES;
        if (start < end)
            is_written = pwrite(file, bytes + start, end - start, (off_t)start) == (ssize_t)(end - start);
        else
            start -= PAGE_BYTES;
    }
    return is_written || fail_errno(error, errno, "cannot write them");
}

static bool store_views(int file, size_t size, const char *name, int stop, GError **error)
{
    g_autoptr(GBytes) before = size && size % PAGE_BYTES == 0 ? read_whole(file, size) : NULL;

    if (!before)
        return fail(error, DBMBPF_ERROR_DAMAGED, "it cannot be read back");
    if (((const char *)g_bytes_get_data(before, NULL))[HEADER_JOURNAL_MODE] != 1)
        return fail(error, DBMBPF_ERROR_SYSTEM, "it is in use");

    g_autoptr(GBytes) after = run_worker(name, before, stop, error);
    if (!after)
        return false;
    g_autoptr(GBytes) now = lock_out_readers(file) ? read_whole(file, size) : NULL;
    return now && g_bytes_equal(now, before) ? write_changes(file, before, after, error)
                                             : fail(error, DBMBPF_ERROR_SYSTEM, "it is in use");
}

int automatic_views_block_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    struct signalfd_siginfo earlier;
    struct sigaction action;
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    /* Signals that are already pending were meant for what the command did before. */
    while (read(fd, &earlier, sizeof(earlier)) > 0)
        continue;
    return fd;
}

void automatic_views_add(int signals, int file, const char *name)
{
    g_autoptr(GError) error = NULL;
    struct signalfd_siginfo stopper;
    struct stat status;

    if (fstat(file, &status) != 0 || status.st_size > MAX_BYTES)
        return;
    if (!store_views(file, (size_t)status.st_size, name, signals, &error))
        command_say("the recording has no SQL views until dbmbpf views adds them (%s)",
                    read(signals, &stopper, sizeof(stopper)) > 0 ? g_strsignal((int)stopper.ssi_signo)
                                                                 : error->message);
}
