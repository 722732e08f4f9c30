#include "commands/confined/confined_reader.h"

#include "collect/system/file_rights.h"
#include "collect/workers/remote_fs.h"
#include "collect/workers/worker_protocol.h"
#include "recording/sqlite/database.h"
#include "recording/sqlite/network_fs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define MAX_COPIED_BYTES (UINT64_C(4) << 30)
#define OPENING_SECONDS 600
#define OPENING_SILENT_SECONDS 30

struct confined_reader {
    struct worker_job job;
    struct worker *worker; /* or NULL */
    int ends[2];           /* of the socket that the files go through, or -1 */
    int stop;              /* a timerfd, which ends a reading when it fires */
    bool has_died;
};

/* ---- In the worker that opens ---- */

/*
 * A file server may treat root as nobody, so if access is refused this tries again as the user who ran sudo.
 */
static int open_part(const char *path, enum recording_part part)
{
    static const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    g_autofree char *name = g_strconcat(path, recording_part_suffixes[part], NULL);
    int fd = open(name, flags);

    if (fd >= 0 || errno != EACCES)
        return fd;
    /* The rights need not be given back, since this process ends with the job. */
    file_rights_take(sudo_user_find(NULL));
    return open(name, flags);
}

static bool open_parts(const char *path, int fds[PART_COUNT], GError **error)
{
    struct stat opened;
    struct stat named;

    fds[PART_DATABASE] = open_part(path, PART_DATABASE);
    if (fds[PART_DATABASE] < 0 || fstat(fds[PART_DATABASE], &opened) != 0)
        return fail_to_open(error, errno);
    fds[PART_WAL] = open_part(path, PART_WAL);
    if (fds[PART_WAL] < 0)
        return errno == ENOENT || errno == ENAMETOOLONG || fail_errno(error, errno, "cannot open its log");
    /* SQLite works out the log's index for itself if it finds an empty one. */
    fds[PART_SHM] = open_part(path, PART_SHM);
    if (fds[PART_SHM] < 0 && (errno != ENOENT || (fds[PART_SHM] = memfd_create("index", 0)) < 0))
        return fail_errno(error, errno, "cannot open its log's index");
    /* If the file was rotated meanwhile, the log that was opened belongs to the next one. */
    return (lstat(path, &named) == 0 && named.st_ino == opened.st_ino) || fail_replaced(error);
}

/*
 * Replaces the files by copies. A file server may refuse the reading worker's user even a file that is open.
 */
static bool copy_parts(int fds[PART_COUNT], GError **error)
{
    for (int i = 0; i < PART_COUNT && fds[i] >= 0; i++) {
        g_auto(Descriptor) original = fds[i];

        fds[i] = remote_fs_copy(original, MAX_COPIED_BYTES);
        if (fds[i] < 0)
            return fail(error, DBMBPF_ERROR_SYSTEM, "cannot read it: %s", remote_fs_strerror(errno));
    }
    return true;
}

/* The job of the worker that opens. Its output is the worker_limits that reading these files needs. */
static bool open_and_send(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_auto(RecordingDescriptors) descriptors = {{-1, -1, -1}};
    int *fds = descriptors.fds;

    if (!open_parts(job->text, fds, error) || (network_fs_holds(job->text) && !copy_parts(fds, error)))
        return false;
    struct worker_limits limits = worker_limits_for(fds[PART_DATABASE], fds[PART_WAL]);
    unsigned count = fds[PART_WAL] < 0 ? 1 : PART_COUNT;

    g_byte_array_append(output, (const guint8 *)&limits, sizeof(limits));
    return packet_send(job->files[0], &job->number, sizeof(job->number), fds, count) > 0 ||
           fail_errno(error, errno, "cannot hand it to the process that reads it");
}

/* ---- In the worker that reads ---- */

bool confined_reader_receive(const struct worker_job *job, struct recording_descriptors *descriptors,
                             uint64_t *argument, GError **error)
{
    int fds[PACKET_MAX_DESCRIPTORS];
    ssize_t size = packet_receive(job->files[0], argument, sizeof(*argument), fds);

    memcpy(descriptors->fds, fds, sizeof(descriptors->fds));
    return size == sizeof(*argument) || fail_errno(error, errno, "the process that reads it did not get it");
}

static bool make_reading(const struct worker_job *job, GByteArray *output, GError **error)
{
    static struct summary_cache cache;
    g_auto(RecordingDescriptors) descriptors = {{-1, -1, -1}};
    uint64_t is_current = false;

    return confined_reader_receive(job, &descriptors, &is_current, error) &&
           live_summary_make(is_current ? &cache : NULL, &descriptors, output, error);
}

/* ---- In the caller ---- */

struct confined_reader *confined_reader_new(worker_function *run, const char *name)
{
    struct confined_reader *reader = g_new(struct confined_reader, 1);

    *reader = (struct confined_reader){.job = {.run = run, .file_count = 1},
                                       .ends = {-1, -1},
                                       .stop = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    g_strlcpy(reader->job.text, name, sizeof(reader->job.text));
    return reader;
}

/* Closes the socket too, so that the next worker does not get files that are still in it. */
static void end_worker(struct confined_reader *reader)
{
    g_clear_pointer(&reader->worker, worker_free);
    descriptor_close(&reader->ends[0]);
    descriptor_close(&reader->ends[1]);
}

void confined_reader_free(struct confined_reader *reader)
{
    end_worker(reader);
    descriptor_close(&reader->stop);
    g_free(reader);
}

static bool send_files(struct confined_reader *reader, const char *path, uint64_t argument,
                       struct worker_limits *limits, GError **error)
{
    if (reader->ends[0] < 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reader->ends) != 0)
        return fail_errno(error, errno, "no process could be started to read it");
    struct worker_job job = {
        .run = open_and_send,
        .files = {reader->ends[0]},
        .file_count = 1,
        .number = argument,
        .limits = {.seconds = OPENING_SECONDS,
                   .silent_seconds = OPENING_SILENT_SECONDS,
                   .output = sizeof(*limits)},
        .keeps_privileges = true,
    };

    g_strlcpy(job.text, path, sizeof(job.text));
    g_autoptr(GBytes) output = worker_run(&job, reader->stop, NULL, error);
    if (output) {
        memcpy(limits, g_bytes_get_data(output, NULL), sizeof(*limits));
        return true;
    }
    /*
     * A worker that failed may still have sent the files, and the next reading would then get the wrong ones.
     */
    if (recv(reader->ends[1], &argument, sizeof(argument), MSG_DONTWAIT) > 0)
        end_worker(reader);
    return false;
}

GBytes *confined_reader_read(struct confined_reader *reader, const char *path, uint64_t argument,
                             GError **error)
{
    struct worker_limits *limits = &reader->job.limits;
    struct worker_limits needed = {0};

    reader->has_died = false;
    if (!send_files(reader, path, argument, &needed, error))
        return NULL;
    /* A worker cannot raise its own memory limit, so it is replaced when the file has outgrown that. */
    if (needed.memory > 2 * limits->memory)
        g_clear_pointer(&reader->worker, worker_free);
    if (!reader->worker) {
        *limits = needed;
        limits->output = needed.memory / 4;
        reader->job.files[0] = reader->ends[1];
        reader->worker = worker_new(&reader->job);
    }
    GBytes *output = worker_ask(reader->worker, needed.seconds, reader->stop, error);

    reader->has_died = !worker_is_ready(reader->worker);
    if (reader->has_died)
        end_worker(reader);
    return output;
}

bool confined_reader_has_died(const struct confined_reader *reader)
{
    return reader->has_died;
}

void confined_reader_stop(struct confined_reader *reader, unsigned seconds)
{
    /* A time of zero would disarm it. */
    timerfd_settime(reader->stop, 0, &(struct itimerspec){.it_value = {seconds, 1}}, NULL);
}

static struct live_summary *get_reading(void *reader, const char *path, bool is_current, GError **error)
{
    g_autoptr(GBytes) bytes = confined_reader_read(reader, path, is_current, error);
    struct live_summary *summary = bytes ? live_summary_parse(bytes, error) : NULL;

    if (!summary)
        g_prefix_error(error, "%s: ", path);
    return summary;
}

struct live_totals *confined_live_totals_new(const char *path, int64_t since_us,
                                             struct confined_reader **reader)
{
    *reader = confined_reader_new(make_reading, path);
    return live_totals_new(path, since_us, get_reading, *reader);
}
