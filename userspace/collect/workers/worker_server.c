#include "collect/workers/worker_server.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "collect/workers/confinement.h"
#include "collect/workers/worker_protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

static pid_t server;
static int replies = -1; /* in a worker, the socket to the collector */

static void write_all(const void *data, size_t size)
{
    for (ssize_t written; size && (written = write(replies, data, size)) > 0; size -= (size_t)written)
        data = (const char *)data + written;
}

static void mask_cpu_signal(int how)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGXCPU);
    sigprocmask(how, &signals, NULL);
}

/* SIGXCPU is blocked first, or its handler could put a second reply into the middle of this one. */
static void send_final(struct worker_reply reply, const void *bytes)
{
    mask_cpu_signal(SIG_BLOCK);
    reply.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    write_all(&reply, sizeof(reply));
    write_all(bytes, reply.size);
}

static _Noreturn void finish(struct worker_reply reply, const void *bytes)
{
    send_final(reply, bytes);
    _exit(0);
}

static void finish_out_of_time(int number G_GNUC_UNUSED)
{
    finish((struct worker_reply){.kind = WORKER_OUT_OF_TIME}, NULL);
}

/*
 * GLib logs at the level G_LOG_LEVEL_ERROR when an allocation fails or would overflow. Its assertions do not
 * come here.
 */
static void finish_out_of_memory(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                                 const char *message G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    finish((struct worker_reply){.kind = WORKER_OUT_OF_MEMORY}, NULL);
}

void worker_progress(void)
{
    write_all(&(struct worker_reply){.kind = WORKER_PROGRESS}, sizeof(struct worker_reply));
}

static void send_descriptor(enum worker_reply_kind kind, int fd)
{
    packet_send(replies, &(struct worker_reply){.kind = kind}, sizeof(struct worker_reply), &fd, 1);
}

void worker_give_file(int fd)
{
    send_descriptor(WORKER_FILE, fd);
}

/* The check of the parent covers a server that died before the prctl(). */
static void end_with_server(void)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != server)
        _exit(1);
}

bool worker_confine(const struct worker_limits *limits, GError **error)
{
    if (!confine_privileges(limits, error))
        return false;
    /* A change of user clears the parent-death signal, so it is set again. */
    end_with_server();
    return confine_calls(error);
}

static void send_error(const GError *error)
{
    send_final((struct worker_reply){.kind = WORKER_ERROR,
                                     .code = (uint32_t)error->code,
                                     .size = strlen(error->message)},
               error->message);
}

static void run_once(const struct worker_job *job)
{
    g_autoptr(GByteArray) output = g_byte_array_new();
    g_autoptr(GError) error = NULL;

    if (job->run(job, output, &error))
        send_final((struct worker_reply){.kind = WORKER_OUTPUT, .size = output->len}, output->data);
    else
        send_error(error);
}

static bool is_asked_again(void)
{
    int none[PACKET_MAX_DESCRIPTORS];

    return packet_receive(replies, &(char){0}, 1, none) == 1;
}

static _Noreturn void work(struct worker_job *job, const int fds[PACKET_MAX_DESCRIPTORS])
{
    GError *error = NULL;
    int self = pidfd_open(getpid(), 0);

    replies = fds[0];
    memcpy(job->files, fds + 1, sizeof(job->files));
    send_descriptor(WORKER_STARTED, self);
    close(self);
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, finish_out_of_memory, NULL);
    signal(SIGXCPU, finish_out_of_time);
    mask_cpu_signal(SIG_UNBLOCK);
    end_with_server();
    if (!job->keeps_privileges && !worker_confine(&job->limits, &error)) {
        send_error(error);
        _exit(0);
    }
    do
        run_once(job);
    while (job->repeats && is_asked_again());
    _exit(0);
}

_Noreturn void worker_server_run(int requests)
{
    struct worker_job job;
    int fds[PACKET_MAX_DESCRIPTORS];

    server = getpid();
    prctl(PR_SET_NAME, "dbmbpf-worker");
    signal(SIGCHLD, SIG_IGN);
    /*
     * The standard streams are made useless but stay open. If they were closed, a job's file could get one of
     * their numbers, and a library's message would be written into it.
     */
    int nowhere = open("/", O_PATH);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nowhere, fd);
    dup2(requests, STDERR_FILENO + 1);
    requests = STDERR_FILENO + 1;
    close_range((unsigned)requests + 1, UINT_MAX, 0);

    while (packet_receive(requests, &job, sizeof(job), fds) == sizeof(job)) {
        if (fork() == 0) {
            close(requests);
            work(&job, fds);
        }
        for (int i = 0; i < PACKET_MAX_DESCRIPTORS; i++)
            descriptor_close(&fds[i]);
    }
    _exit(0);
}
