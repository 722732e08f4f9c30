#include "collect/kernel/capability.h"

#include "arch/processor.h"
#include "collect/kernel/ptrace_probe.h"
#include "collect/system/descriptor.h"
#include "collect/system/perf_event.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define UPROBE_SOURCE "/sys/bus/event_source/devices/uprobe"

static bool require_capability(int number, const char *name, GError **error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) != 0)
        return fail_errno(error, errno, "cannot read this process's capabilities");
    return (sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number)) ||
           fail(error, DBMBPF_ERROR_PERMISSION, "this process lacks %s", name);
}

/* Uprobes and /proc/PID/map_files both need CAP_SYS_ADMIN, which also covers BPF and perf events. */
static bool probe_privileges(GError **error)
{
    return require_capability(CAP_SYS_ADMIN, "CAP_SYS_ADMIN", error);
}

static bool probe_bpf(GError **error)
{
    g_auto(Descriptor) map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(__u32), sizeof(__u32), 1, NULL);

    if (map < 0)
        return fail_errno(error, errno, "the kernel refuses the bpf system call");
    /* bpf_loop is the newest of the helpers that the programs use. */
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_loop, NULL) == 1 ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "the kernel cannot load tracing programs that use bpf_loop");
}

/*
 * Lockdown takes bpf_probe_read_kernel away. A program that calls it is loaded, since the file that tells of
 * lockdown is in securityfs, which need not be mounted.
 */
static bool probe_kernel_reads(GError **error)
{
    static const struct bpf_insn read_nothing[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };
    g_auto(Descriptor) program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", read_nothing,
                                               G_N_ELEMENTS(read_nothing), NULL);

    if (program < 0 && errno == EINVAL)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "the kernel's lockdown is set to 'confidentiality', or a security module forbids it");
    return program >= 0 || fail_errno(error, errno, "the kernel refuses to load a BPF program");
}

static bool probe_btf(GError **error)
{
    return access(KERNEL_BTF, R_OK) == 0 || fail_errno(error, errno, "cannot read " KERNEL_BTF);
}

/* The path cannot exist. A kernel that allows uprobes gets as far as finding that out. */
static bool probe_uprobes(GError **error)
{
    g_autofree char *type = NULL;

    if (!g_file_get_contents(UPROBE_SOURCE "/type", &type, NULL, NULL) ||
        access(UPROBE_SOURCE "/format/ref_ctr_offset", F_OK) != 0)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, UPROBE_SOURCE " is missing or has no ref_ctr_offset");
    struct perf_event_attr attributes = {
        .type = (__u32)g_ascii_strtoull(type, NULL, 10),
        .uprobe_path = (uintptr_t) "/dev/null/none",
    };
    g_auto(Descriptor) event = perf_event_open(&attributes, 0, -1);
    return event >= 0 || errno == ENOTDIR || fail_errno(error, errno, "the kernel refuses to open a uprobe");
}

static bool probe_event(__u32 type, __u64 config, GError **error)
{
    struct perf_event_attr attributes = {.type = type, .config = config, .disabled = 1};
    g_auto(Descriptor) event = perf_event_open(&attributes, 0, -1);

    if (event < 0 && errno == ENOENT)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "the kernel offers no such event");
    return event >= 0 || fail_errno(error, errno, "the kernel refuses perf_event_open");
}

static bool probe_perf_events(GError **error)
{
    return probe_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, error);
}

static bool probe_pmu(GError **error)
{
    return probe_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, error);
}

static bool probe_limits(GError **error)
{
    return require_capability(CAP_SYS_RESOURCE, "CAP_SYS_RESOURCE", error);
}

static bool probe_cgroups(GError **error)
{
    g_autofree char *mounts = NULL;

    return (g_file_get_contents("/proc/self/mounts", &mounts, NULL, NULL) && strstr(mounts, " cgroup2 ")) ||
           fail(error, DBMBPF_ERROR_NOT_FOUND, "no cgroup2 file system is mounted");
}

static bool probe_program(const char *name, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : "");
    g_autofree char *beside = g_build_filename(folder, name, NULL);
    g_autofree char *in_path = g_find_program_in_path(name);

    return in_path || access(beside, X_OK) == 0 ||
           fail(error, DBMBPF_ERROR_NOT_FOUND, "%s is neither in PATH nor beside dbmbpf", name);
}

static bool probe_drivers(GError **error)
{
    return probe_program("dbmbpf-cc", error) && probe_program("dbmbpf-c++", error);
}

static bool probe_clang(GError **error)
{
    return probe_program("clang-15", error) && probe_program("clang++-15", error);
}

const struct capability capabilities[CAPABILITY_COUNT] = {
    [CAPABILITY_PROCESSOR] =
        {
            .name = machine_feature_name,
            .enables = "all counting",
            .remedy = machine_feature_remedy,
            .probe = processor_check_feature,
        },
    [CAPABILITY_PTRACE] =
        {
            .name = "ptrace",
            .enables = "counting code that dbmbpf-cc did not build",
            .remedy = "set kernel.yama.ptrace_scope to 0 or 1, and run dbmbpf outside strace -f and any "
                      "sandbox that "
                      "forbids ptrace(); --modules annotated works without",
            .probe = ptrace_probe,
        },
    [CAPABILITY_PRIVILEGES] =
        {
            .name = "privileges",
            .enables = "attaching (-p, -a, --cgroup), ticks and -e",
            .remedy = "run as root, with sudo; 'dbmbpf record -- COMMAND' counts exactly without",
            .probe = probe_privileges,
        },
    [CAPABILITY_BPF] =
        {
            .name = "BPF",
            .enables = "attaching, ticks and -e",
            .remedy = "use a kernel with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS, outside any sandbox that "
                      "forbids bpf(); 'dbmbpf record -- COMMAND' counts exactly without",
            .probe_needs_privileges = true,
            .probe = probe_bpf,
        },
    [CAPABILITY_KERNEL_READS] =
        {
            .name = "kernel reads from BPF",
            .enables = "attaching, ticks and -e",
            .remedy =
                "boot with lockdown=integrity or none; 'dbmbpf record -- COMMAND' counts exactly without",
            .probe_needs_privileges = true,
            .probe = probe_kernel_reads,
        },
    [CAPABILITY_BTF] =
        {
            .name = "kernel BTF",
            .enables = "attaching, ticks and -e",
            .remedy = "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys",
            .probe = probe_btf,
        },
    [CAPABILITY_UPROBES] =
        {
            .name = "uprobes with semaphores",
            .enables = "attaching",
            .remedy = "use a kernel with CONFIG_UPROBE_EVENTS, outside any sandbox that forbids "
                      "perf_event_open(); 'dbmbpf record -- COMMAND' counts exactly without",
            .probe_needs_privileges = true,
            .probe = probe_uprobes,
        },
    [CAPABILITY_PERF_EVENTS] =
        {
            .name = "perf events",
            .enables = "attaching, ticks and -e",
            .remedy = "use a kernel with CONFIG_PERF_EVENTS, outside any sandbox that forbids "
                      "perf_event_open()",
            .probe_needs_privileges = true,
            .probe = probe_perf_events,
        },
    [CAPABILITY_LIMITS] =
        {
            .name = "other users' limits",
            .enables = "counting the programs that their processes start under -p from the first instruction",
            .remedy = "run as root, and in a container add CAP_SYS_RESOURCE",
            .probe_needs_privileges = true,
            .probe = probe_limits,
        },
    [CAPABILITY_CGROUPS] =
        {
            .name = "cgroup v2",
            .enables = "record --cgroup",
            .remedy = "mount it: sudo mount -t cgroup2 none FOLDER",
            .probe = probe_cgroups,
        },
    [CAPABILITY_PMU] =
        {
            .name = "PMU",
            .enables = "hardware events with -e, and sampling by retired instructions",
            .remedy = "run on bare metal, or give the virtual machine a virtual PMU",
            .probe_needs_privileges = true,
            .probe = probe_pmu,
        },
    [CAPABILITY_DRIVERS] =
        {
            .name = "compiler drivers",
            .enables = "building annotated programs, for regions and attaching",
            .remedy = "build all of dbmbpf, and add its bin folder to PATH",
            .probe = probe_drivers,
        },
    [CAPABILITY_CLANG] =
        {
            .name = "clang-15",
            .enables = "building annotated programs, for regions and attaching",
            .remedy = "install it: sudo apt-get install clang-15",
            .probe = probe_clang,
        },
};

bool capability_require(enum capability_id id, GError **error)
{
    const struct capability *capability = &capabilities[id];
    g_autoptr(GError) cause = NULL;

    if (capability->probe(&cause)) {
        g_debug("capability '%s' is there", capability->name);
        return true;
    }
    g_debug("capability '%s' is missing: %s", capability->name, cause->message);
    return fail(error, cause->code, "no %s: %s; %s", capability->name, cause->message, capability->remedy);
}
