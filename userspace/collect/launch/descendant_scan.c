#include "collect/launch/descendant_scan.h"

#include "collect/system/moment.h"
#include "collect/system/proc.h"
#include "layout/control.h"

#include <unistd.h>

/* Fields of /proc/PID/stat, counted from the one after the name. */
#define FIELD_START_TIME 19
#define FIELD_VIRTUAL_SIZE 20
#define FIELD_START_CODE 23

struct stat_fields {
    uint64_t start_time;
    bool is_in_exec; /* it has a new address space, but not yet its environment */
};

static char *read_file(pid_t pid, const char *name, size_t *size)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *contents = NULL;

    g_file_get_contents(path, &contents, size, NULL);
    return contents;
}

/* All zero for a process that has gone. */
static struct stat_fields read_stat(pid_t pid)
{
    g_autofree char *line = read_file(pid, "stat", NULL);
    const char *name_end = line ? strrchr(line, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end && name_end[1] ? name_end + 2 : "", " ", 0);

    if (g_strv_length(fields) <= FIELD_START_CODE)
        return (struct stat_fields){0};
    return (struct stat_fields){
        .start_time = g_ascii_strtoull(fields[FIELD_START_TIME], NULL, 10),
        .is_in_exec =
            !g_str_equal(fields[FIELD_VIRTUAL_SIZE], "0") && g_str_equal(fields[FIELD_START_CODE], "0"),
    };
}

static bool has_variable(const char *prefix, pid_t pid)
{
    g_autofree char *setting = g_strconcat(LAUNCH_VARIABLE "=", prefix, NULL);
    size_t size = 0;
    g_autofree char *environment = read_file(pid, "environ", &size);

    return environment && memmem(environment, size, setting, strlen(setting) + 1);
}

/* The page's name ends the prefix. The collector has the page too, and so have the workers that it forks. */
static bool has_gate_page(const char *prefix, pid_t pid)
{
    g_autofree char *mappings = read_file(pid, "maps", NULL);
    g_autofree char *name = g_path_get_basename(prefix);

    return mappings && strstr(mappings, name) && pid != getpid() && proc_parent(pid) != getpid();
}

/*
 * During an exec the environment reads as empty or cut short, so it is read twice. A process that is in the
 * middle of an exec between the two readings counts as a descendant for now.
 */
bool descendant_scan_includes(const char *prefix, pid_t pid)
{
    return has_variable(prefix, pid) || read_stat(pid).is_in_exec || has_variable(prefix, pid) ||
           has_gate_page(prefix, pid);
}

static unsigned scan(const char *prefix, pid_t *example)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    uint64_t own_start = read_stat(getpid()).start_time;
    unsigned count = 0;

    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);

        if (pid > 0 && read_stat(pid).start_time >= own_start && descendant_scan_includes(prefix, pid)) {
            *example = pid;
            count++;
        }
    }
    return count;
}

/*
 * A process may fork and end during a scan. Its child comes later in the list, unless the PIDs have wrapped
 * around. So a scan that finds nothing is repeated.
 */
unsigned descendant_scan_count(const char *prefix, pid_t *example)
{
    unsigned count = scan(prefix, example);

    return count ? count : scan(prefix, example);
}
