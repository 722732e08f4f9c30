#include "collect/translation/translator.h"

#include "base/packet.h"
#include "base/support_file.h"
#include "collect/system/locked.h"
#include "collect/workers/confinement.h"
#include "layout/translation.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Its answers take milliseconds, unless it is reading a large file from a slow disk. */
#define ANSWER_SECONDS 60
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct translator {
    pid_t pid;
    const struct sudo_user *sudo_user;
    int control;
    int mailbox;
    int dispatcher;
    GMutex lock; /* one question at a time */
};

struct translator_setup {
    const struct sudo_user *sudo_user;
    int program;
    int descriptors[TRANSLATOR_DESCRIPTORS_END];
    char **environment;
};

static int copy_dispatcher(GError **error)
{
    g_autofree char *path = support_file_path(DISPATCHER_FILE, error);
    g_autofree char *bytes = NULL;
    gsize size = 0;

    if (!path || !g_file_get_contents(path, &bytes, &size, error))
        return -1;
    g_auto(Descriptor) copy = memfd_create("dbmbpf " DISPATCHER_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (write(copy, bytes, size) == (ssize_t)size && fcntl(copy, F_ADD_SEALS, SEALS | F_SEAL_WRITE) == 0)
        return g_steal_fd(&copy);
    fail_errno(error, errno, "cannot copy %s into memory", path);
    return -1;
}

/*
 * It gets a session of its own, so that it outlives a signal to the whole group, and can let the processes
 * go. The program is run by its descriptor, since the user behind sudo may have no access to its folder.
 */
static _Noreturn void become_translator(struct translator_setup *setup)
{
    int program = fcntl(setup->program, F_DUPFD_CLOEXEC, TRANSLATOR_DESCRIPTORS_END);

    for (int i = TRANSLATOR_CONTROL; i < TRANSLATOR_DESCRIPTORS_END; i++)
        setup->descriptors[i] = fcntl(setup->descriptors[i], F_DUPFD_CLOEXEC, TRANSLATOR_DESCRIPTORS_END);
    for (int i = TRANSLATOR_CONTROL; i < TRANSLATOR_DESCRIPTORS_END; i++)
        dup2(setup->descriptors[i], i);
    close_range(TRANSLATOR_DESCRIPTORS_END, ~0U, CLOSE_RANGE_CLOEXEC);
    dup2(open("/dev/null", O_RDWR | O_CLOEXEC), STDIN_FILENO);
    dup2(STDIN_FILENO, STDOUT_FILENO);
    setsid();
    if (sudo_user_become(setup->sudo_user) && confine_capabilities())
        fexecve(program, (char *[]){"dbmbpf-" TRANSLATOR_PROGRAM, NULL}, setup->environment);
    _exit(1);
}

static bool spawn(struct translator *translator, const int *listeners, const struct sudo_user *sudo_user,
                  GError **error)
{
    g_autofree char *path = support_file_path(TRANSLATOR_PROGRAM, error);
    g_auto(Descriptor) program = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    g_auto(GStrv) environment = sudo_user_environment(sudo_user, g_get_environ());
    int ends[2] = {-1, -1};

    if (!path)
        return false;
    translator->mailbox = memfd_create("dbmbpf mailbox", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ftruncate(translator->mailbox, sizeof(struct twin_mailbox)) != 0 ||
        fcntl(translator->mailbox, F_ADD_SEALS, SEALS) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, errno, "cannot set up the translator");
    g_auto(Descriptor) theirs = ends[1];
    struct translator_setup setup = {sudo_user,
                                     program,
                                     {[TRANSLATOR_CONTROL] = theirs,
                                      [TRANSLATOR_MAILBOX] = translator->mailbox,
                                      [TRANSLATOR_DISPATCHER] = translator->dispatcher,
                                      [TRANSLATOR_LISTENERS] = listeners[0],
                                      listeners[1]},
                                     environment};

    translator->control = ends[0];
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = ANSWER_SECONDS},
               sizeof(struct timeval));
    if ((translator->pid = fork()) == 0)
        become_translator(&setup);
    return translator->pid > 0 || fail_errno(error, errno, "cannot start the translator");
}

struct translator *translator_start(const int *listeners, const struct sudo_user *sudo_user, GError **error)
{
    struct translator *translator = g_new(struct translator, 1);

    *translator = (struct translator){
        .sudo_user = sudo_user, .control = -1, .mailbox = -1, .dispatcher = copy_dispatcher(error)};
    g_mutex_init(&translator->lock);
    if (translator->dispatcher >= 0 && spawn(translator, listeners, sudo_user, error))
        return translator;
    translator_free(translator);
    return NULL;
}

void translator_free(struct translator *translator)
{
    /* Its end of the socket closes when it exits. */
    if (translator->pid > 0) {
        shutdown(translator->control, SHUT_WR);
        if (read(translator->control, &(char){0}, 1) != 0)
            kill(translator->pid, SIGKILL);
        waitpid(translator->pid, NULL, 0);
    }
    descriptor_close(&translator->control);
    descriptor_close(&translator->mailbox);
    descriptor_close(&translator->dispatcher);
    g_mutex_clear(&translator->lock);
    g_free(translator);
}

int translator_dispatcher_file(const struct translator *translator)
{
    return translator->dispatcher;
}

const struct sudo_user *translator_user(const struct translator *translator)
{
    return translator->sudo_user;
}

void translator_check(struct translator *translator)
{
    struct pollfd control = {.fd = translator->control};

    if (poll(&control, 1, 0) == 1)
        (void)!pwrite(translator->mailbox, &(__u32){1}, sizeof(__u32),
                      offsetof(struct twin_mailbox, is_closed));
}

struct translator_reply translator_ask(struct translator *translator, struct control_question question,
                                       GBytes *attachment)
{
    g_auto(Descriptor) sent =
        attachment ? packet_attachment_new(g_bytes_get_data(attachment, NULL), g_bytes_get_size(attachment))
                   : -1;
    struct translator_reply reply = {.file = -1};
    int fds[PACKET_MAX_DESCRIPTORS];

    LOCKED(&translator->lock);
    if ((attachment && sent < 0) ||
        packet_send(translator->control, &question, sizeof question, &sent, sent >= 0) < 0)
        return reply;
    /* A late answer would be taken for that to the next question. */
    if (TEMP_FAILURE_RETRY(packet_receive(translator->control, &reply.answer, sizeof reply.answer, fds)) !=
        sizeof reply.answer)
        shutdown(translator->control, SHUT_RDWR);
    reply.answer.identity[sizeof reply.answer.identity - 1] = '\0';
    reply.attachment = packet_attachment_read(fds[0]);
    reply.file = g_steal_fd(&fds[1]);
    packet_close_all(fds);
    return reply;
}

void translator_reply_clear(struct translator_reply *reply)
{
    g_clear_pointer(&reply->attachment, g_bytes_unref);
    descriptor_close(&reply->file);
}

void translator_tell(struct translator *translator, enum control_question_kind kind)
{
    struct translator_reply reply = translator_ask(translator, (struct control_question){.kind = kind}, NULL);

    translator_reply_clear(&reply);
}
