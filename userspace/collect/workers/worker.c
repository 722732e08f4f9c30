#include "collect/workers/worker.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "collect/workers/worker_protocol.h"
#include "collect/workers/worker_server.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MIB (UINT64_C(1) << 20)
#define MAX_MESSAGE_BYTES (UINT64_C(2) * PATH_MAX)
/* Reading DWARF takes the most memory: about ten times the file's size, and more if it is compressed. */
#define BASE_MEMORY (1024 * MIB)
#define MEMORY_PER_BYTE 32
#define MAX_MEMORY (16384 * MIB)
#define BASE_CPU_SECONDS 3
#define BYTES_PER_CPU_SECOND (2 * MIB)
#define MAX_CPU_SECONDS 120
/*
 * A job may take so many times its processor time in wall time, to allow for a busy machine or a slow disk.
 */
#define WALL_FACTOR 10

static int requests = -1;            /* the socket to the server */
static int why_no_server = ENOTCONN; /* an errno value, or 0 */
static _Thread_local uint64_t time_used_ns;

/* It forks twice, so that the server is not a child of the collector, which waits for all its children. */
void workers_start(void)
{
    int ends[2];
    sigset_t all;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        why_no_server = errno;
        return;
    }
    /* If a standard stream is closed, the sockets must not take its number. */
    requests = fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    g_auto(Descriptor) servers_end = fcntl(ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(ends[0]);
    close(ends[1]);

    pid_t child = fork();
    if (child == 0) {
        /* Ctrl-C goes to the whole process group, but the collector still needs workers after it. */
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        if (fork() == 0)
            worker_server_run(servers_end);
        _exit(0);
    }
    why_no_server = child < 0 ? errno : 0;
    if (child > 0)
        waitpid(child, NULL, 0);
}

typedef struct running_job {
    const struct worker_limits *limits;
    int replies;
    int stop;
    int pidfd; /* -1 until the worker has sent it */
    int file;  /* likewise */
    uint64_t deadline;
    uint64_t cpu_ns;   /* from the final reply; UINT64_MAX until then */
    bool has_answered; /* the job's output or error has come whole */
} RunningJob;

static void running_job_clear(struct running_job *running)
{
    pidfd_send_signal(running->pidfd, SIGKILL, NULL, 0);
    descriptor_close(&running->pidfd);
    descriptor_close(&running->replies);
    descriptor_close(&running->file);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RunningJob, running_job_clear)

static bool submit(struct running_job *running, const struct worker_job *job, GError **error)
{
    int ends[2];

    if (why_no_server || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, DBMBPF_ERROR_SYSTEM, "no process could be started to read it: %s",
                    g_strerror(why_no_server ? why_no_server : errno));
    g_auto(Descriptor) workers_end = ends[1];
    int fds[PACKET_MAX_DESCRIPTORS] = {workers_end};

    g_debug("a worker starts, %s", job->keeps_privileges ? "with the collector's privileges" : "confined");
    running->replies = ends[0];
    memcpy(fds + 1, job->files, sizeof(job->files));
    return packet_send(requests, job, sizeof(*job), fds, 1 + job->file_count) == sizeof(*job) ||
           fail(error, DBMBPF_ERROR_SYSTEM, "no process could be started to read it: %s", g_strerror(errno));
}

static bool fail_slow(GError **error, unsigned seconds)
{
    return fail(error, DBMBPF_ERROR_LIMIT, "reading it took more than %u s", seconds);
}

bool worker_fail_for_memory(const struct worker_limits *limits, GError **error)
{
    return fail(error, DBMBPF_ERROR_LIMIT, "reading it took more than %u MiB of memory",
                (unsigned)(limits->memory / MIB));
}

static bool await_reply(const struct running_job *running, GError **error)
{
    struct pollfd events[] = {{running->replies, POLLIN, 0}, {running->stop, POLLIN, 0}};
    uint64_t left_ms = (running->deadline - MIN(running->deadline, now_ns())) / NS_PER_MS;
    uint64_t silent_ms = running->limits->silent_seconds * UINT64_C(1000);

    if (TEMP_FAILURE_RETRY(poll(events, 2, (int)MIN(left_ms, silent_ms ? silent_ms : INT_MAX))) <= 0)
        return fail_slow(error, silent_ms && silent_ms < left_ms ? running->limits->silent_seconds
                                                                 : running->limits->seconds);
    return !events[1].revents || fail(error, DBMBPF_ERROR_SYSTEM, "the reading was stopped");
}

/*
 * If `fd` points to -1, it gets the first descriptor that comes with the bytes. A confined worker cannot send
 * any.
 */
static bool receive(const struct running_job *running, void *data, size_t size, int *fd, GError **error)
{
    for (size_t done = 0; done < size;) {
        int fds[PACKET_MAX_DESCRIPTORS];

        if (!await_reply(running, error))
            return false;
        ssize_t received = packet_receive(running->replies, (char *)data + done, size - done, fds);
        if (received <= 0)
            return fail(error, DBMBPF_ERROR_SYSTEM, "%s",
                        running->pidfd < 0 ? "no process could be started to read it"
                                           : "the process that was reading it crashed, or was killed");
        if (fd && *fd < 0)
            *fd = fds[0];
        done += (size_t)received;
    }
    return true;
}

static bool receive_final_reply(struct running_job *running, struct worker_reply *reply, GError **error)
{
    if (running->pidfd < 0 && !receive(running, reply, sizeof(*reply), &running->pidfd, error))
        return false;
    while (receive(running, reply, sizeof(*reply), &running->file, error)) {
        if (reply->kind >= WORKER_OUTPUT)
            return true;
        if (now_ns() >= running->deadline)
            return fail_slow(error, running->limits->seconds);
    }
    return false;
}

static bool pass_on_error(struct running_job *running, const struct worker_reply *reply, GError **error)
{
    char message[MAX_MESSAGE_BYTES] = {0};

    if (reply->kind == WORKER_OUT_OF_TIME)
        return fail_slow(error, running->limits->cpu_seconds);
    if (reply->kind == WORKER_OUT_OF_MEMORY)
        return worker_fail_for_memory(running->limits, error);
    if (!receive(running, message, MIN(reply->size, sizeof(message) - 1), NULL, error))
        return false;
    running->has_answered = reply->size < sizeof(message);
    return fail(error, CLAMP(reply->code, DBMBPF_ERROR_SYSTEM, DBMBPF_ERROR_LIMIT), "%s", message);
}

static GBytes *receive_output(struct running_job *running, GError **error)
{
    struct worker_reply reply = {0};

    if (!receive_final_reply(running, &reply, error))
        return NULL;
    running->cpu_ns = reply.cpu_ns;
    if (reply.kind != WORKER_OUTPUT && !pass_on_error(running, &reply, error))
        return NULL;
    g_autofree void *output = reply.size <= running->limits->output ? g_try_malloc(reply.size + 1) : NULL;
    if (!output) {
        fail(error, DBMBPF_ERROR_LIMIT, "what was read of it takes too much memory (%u MiB)",
             (unsigned)(reply.size / MIB));
        return NULL;
    }
    running->has_answered = receive(running, output, reply.size, NULL, error);
    return running->has_answered ? g_bytes_new_take(g_steal_pointer(&output), reply.size) : NULL;
}

static GBytes *receive_and_log(struct running_job *running, GError **error)
{
    GError *failure = NULL;
    GBytes *output = receive_output(running, &failure);

    if (failure) {
        g_debug("a worker has failed: %s", failure->message);
        g_propagate_error(error, failure);
    }
    return output;
}

GBytes *worker_run(const struct worker_job *job, int stop, int *file, GError **error)
{
    uint64_t start_ns = now_ns();
    g_auto(RunningJob) running = {
        &job->limits, -1, stop, -1, -1, start_ns + job->limits.seconds * NS_PER_SECOND, UINT64_MAX, false};
    GBytes *output = submit(&running, job, error) ? receive_and_log(&running, error) : NULL;
    uint64_t wall_ns = now_ns() - start_ns;

    time_used_ns += job->keeps_privileges ? wall_ns : MIN(running.cpu_ns, wall_ns);
    if (file)
        *file = output ? g_steal_fd(&running.file) : -1;
    return output;
}

struct worker {
    struct worker_job job;
    struct running_job running;
};

struct worker *worker_new(const struct worker_job *job)
{
    struct worker *worker = g_new(struct worker, 1);

    worker->job = *job;
    worker->job.repeats = true;
    worker->job.limits.cpu_seconds = INT_MAX;
    worker->running = (struct running_job){&worker->job.limits, -1, -1, -1, -1, 0, UINT64_MAX, true};
    return worker;
}

void worker_free(struct worker *worker)
{
    running_job_clear(&worker->running);
    g_free(worker);
}

GBytes *worker_ask(struct worker *worker, unsigned seconds, int stop, GError **error)
{
    struct running_job *running = &worker->running;

    worker->job.limits.seconds = seconds;
    running->deadline = now_ns() + seconds * NS_PER_SECOND;
    running->stop = stop;
    running->has_answered = false;
    /* If the worker has gone, the wait for its reply says so. */
    if (running->replies >= 0)
        send(running->replies, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    else if (!submit(running, &worker->job, error))
        return NULL;
    return receive_and_log(running, error);
}

bool worker_is_ready(const struct worker *worker)
{
    return worker->running.has_answered;
}

uint64_t worker_time_used(void)
{
    return time_used_ns;
}

struct worker_limits worker_limits_quick(void)
{
    return (struct worker_limits){
        .cpu_seconds = 1, .seconds = WALL_FACTOR, .memory = BASE_MEMORY, .output = MIB};
}

static uint64_t stored_size(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? (uint64_t)MIN(status.st_size, status.st_blocks * S_BLKSIZE) : 0;
}

struct worker_limits worker_limits_for(int fd, int other_fd)
{
    uint64_t size = stored_size(fd) + stored_size(other_fd);
    unsigned cpu_seconds = (unsigned)MIN(BASE_CPU_SECONDS + size / BYTES_PER_CPU_SECOND, MAX_CPU_SECONDS);

    return (struct worker_limits){
        .cpu_seconds = cpu_seconds,
        .seconds = WALL_FACTOR * cpu_seconds,
        .memory = MIN(BASE_MEMORY + MEMORY_PER_BYTE * size, MAX_MEMORY),
        .output = MIN(64 * MIB + 4 * size, 1024 * MIB),
    };
}
