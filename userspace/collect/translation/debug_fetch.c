#include "collect/translation/debug_fetch.h"

#include "base/packet.h"
#include "base/support_file.h"
#include "collect/system/descriptor.h"
#include "collect/workers/confinement.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Nothing is written to the recording meanwhile. */
#define DOWNLOAD_SECONDS 60

int debug_fetch(const char *build_id, const struct sudo_user *sudo_user)
{
    g_autofree char *path = *build_id ? support_file_path("debug-fetcher", NULL) : NULL;
    g_auto(Descriptor) program = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    int ends[2], fds[PACKET_MAX_DESCRIPTORS];

    if (program < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    g_auto(Descriptor) ours = ends[0];
    g_auto(GStrv) environment = sudo_user_environment(sudo_user, g_get_environ());
    pid_t fetcher = fork();

    if (fetcher == 0) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && sudo_user_become(sudo_user) && confine_capabilities())
            fexecve(program, (char *[]){"dbmbpf-debug-fetcher", (char *)build_id, NULL}, environment);
        _exit(1);
    }
    close(ends[1]);
    if (fetcher < 0)
        return -1;
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = DOWNLOAD_SECONDS},
               sizeof(struct timeval));
    (void)!TEMP_FAILURE_RETRY(packet_receive(ours, &(char){0}, 1, fds));
    kill(fetcher, SIGKILL);
    waitpid(fetcher, NULL, 0);
    int file = g_steal_fd(&fds[0]);

    packet_close_all(fds);
    g_debug("debuginfod %s the debug file of build ID %s", file >= 0 ? "gave" : "did not give", build_id);
    return file;
}
