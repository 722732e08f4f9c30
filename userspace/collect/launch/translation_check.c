#include "collect/launch/translation_check.h"

#include "base/support_file.h"
#include "collect/kernel/ptrace_probe.h"
#include "collect/launch/exec_tracer.h"
#include "collect/system/descriptor.h"
#include "collect/system/sudo_user.h"
#include "collect/workers/remote_fs.h"
#include "layout/translation.h"
#include "translate/protocol.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* The limit holds for the arena too, a sparse file in which each set of a translated process spans over 100
 * MB. */
#define LEAST_FILE_SIZE (16ULL << 30)

static bool check_installation(GError **error)
{
    g_autofree char *dispatcher = support_file_path(DISPATCHER_FILE, error);
    g_autofree char *translator = dispatcher ? support_file_path(TRANSLATOR_PROGRAM, error) : NULL;

    if (!translator)
        return false;
    return access(translator, X_OK) == 0 || fail_errno(error, errno, "cannot run %s", translator);
}

/* The command inherits all of this from the collector. */
static bool check_surroundings(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    struct rlimit addresses, files;

    if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur < DISPATCHER_LEAST_ADDRESS_SPACE)
        return fail(error, DBMBPF_ERROR_LIMIT, "its address space is limited, as by ulimit -v");
    if (getrlimit(RLIMIT_FSIZE, &files) == 0 && files.rlim_cur < LEAST_FILE_SIZE)
        return fail(error, DBMBPF_ERROR_LIMIT, "the size of its files is limited, as by ulimit -f");
    if (!self || g_ascii_strtoll(self, NULL, 10) != getpid())
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "/proc is not that of this PID namespace");
    if (!getauxval(AT_SYSINFO_EHDR))
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "the kernel gives programs no vDSO");
    if (getuid() != geteuid() || getgid() != getegid())
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "its real and effective user or group would differ");
    return true;
}

/* exec_tracer_check_program() judges by the collector's own IDs, but under sudo the command gets others. */
static bool check_for_sudo_user(int handle, GError **error)
{
    g_autoptr(SudoUser) user = sudo_user_find(NULL);
    g_autofree char *path = descriptor_path(handle);
    struct stat status;

    if (!user || !user->through_sudo || remote_fs_holds(handle) || fstat(handle, &status) != 0)
        return true;
    if (((status.st_mode & S_ISUID) && status.st_uid != user->uid) ||
        ((status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) && status.st_gid != user->gid) ||
        getxattr(path, "security.capability", NULL, 0) > 0)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "it gains privileges as it starts");
    return true;
}

bool translation_check(const char *name, GError **error)
{
    g_autofree char *path = g_find_program_in_path(name);
    g_auto(Descriptor) handle = path ? open(path, O_PATH | O_CLOEXEC) : -1;

    return exec_tracer_check_program(handle, error) && check_for_sudo_user(handle, error) &&
           check_surroundings(error) && check_installation(error) && ptrace_probe(error);
}
