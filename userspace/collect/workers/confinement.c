#include "collect/workers/confinement.h"

#include "collect/system/descriptor.h"
#include "layout/arch.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/*
 * This ID is reserved, and given to no account. As "nobody", a worker could be killed by any service of that
 * user.
 */
#define WORKER_ID 65533

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW(call) UNLESS_EQUAL_SKIP(SYS_##call, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW_IF(call, argument, value)                                                                      \
    UNLESS_EQUAL_SKIP(SYS_##call, 4), LOAD(args[argument]), UNLESS_EQUAL_SKIP(value, 1),                     \
        RETURN(SECCOMP_RET_ALLOW), LOAD(nr)

static bool lower_limit(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit old;

    return getrlimit(resource, &old) == 0 &&
           setrlimit(resource, &(struct rlimit){MIN(soft, old.rlim_max), MIN(hard, old.rlim_max)}) == 0;
}

/* If memory runs out before the worker reaches its own limit, the kernel should kill the worker first. */
static void volunteer_for_oom_killer(void)
{
    g_auto(Descriptor) file = open("/proc/self/oom_score_adj", O_WRONLY);

    (void)!write(file, "1000", 4);
}

/*
 * Two failures are accepted: a user namespace may have no other user (EINVAL), and root may lack the
 * capability (EPERM). The seccomp filter still confines such a worker.
 */
static bool leave_root(void)
{
    return geteuid() != 0 ||
           (setgroups(0, NULL) == 0 && setresgid(WORKER_ID, WORKER_ID, WORKER_ID) == 0 &&
            setresuid(WORKER_ID, WORKER_ID, WORKER_ID) == 0) ||
           errno == EINVAL || errno == EPERM;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) == 0;
}

/* Without the first step, root would get its capabilities back at an exec. */
bool confine_capabilities(void)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && drop_capabilities();
}

bool confine_privileges(const struct worker_limits *limits, GError **error)
{
    volunteer_for_oom_killer();
    return (lower_limit(RLIMIT_AS, limits->memory, limits->memory) &&
            lower_limit(RLIMIT_CPU, limits->cpu_seconds, limits->cpu_seconds + 1) &&
            lower_limit(RLIMIT_FSIZE, 0, 0) && leave_root() && drop_capabilities() &&
            prctl(PR_SET_DUMPABLE, 0) == 0) ||
           fail_errno(error, errno, "a worker cannot give up its privileges");
}

/*
 * Calls that are not listed fail with EPERM and do not kill, since libraries try some that they can do
 * without.
 */
bool confine_calls(GError **error)
{
    struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SECCOMP_AUDIT_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(close),
        ALLOW(fstat),
        ALLOW(newfstatat),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(futex),
        ALLOW(clock_gettime),
        ALLOW(getrandom),
        ALLOW(rt_sigprocmask),
        ALLOW(exit_group),
        /* These let a worker be handed a recording, and share SQLite's locks with its writer. */
        ALLOW(recvmsg),
        ALLOW(clock_nanosleep),
        ALLOW_IF(fcntl, 1, F_GETLK),
        ALLOW_IF(fcntl, 1, F_SETLK),
        ALLOW_IF(fcntl, 1, F_GETFD),
        ALLOW_IF(fcntl, 1, F_DUPFD_CLOEXEC),
        ALLOW_IF(prlimit64, 0, 0),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {G_N_ELEMENTS(filter), filter};

    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) ||
           fail_errno(error, errno, "a worker cannot install its seccomp filter");
}
