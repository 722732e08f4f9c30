#include "collect/limits/free_memory.h"

#define DEFAULT_MAX_MAPPINGS 65530

/* The names of the files in which one version of cgroups gives its memory limits. */
struct memory_controller {
    const char *root;
    const char *limits[2];
    const char *usage;
    const char *reclaimable[3]; /* lines of memory.stat */
};

static const struct memory_controller version_1 = {
    "/sys/fs/cgroup/memory",
    {"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"},
    "memory.usage_in_bytes",
    {"\ntotal_active_file ", "\ntotal_inactive_file "},
};

static const struct memory_controller version_2 = {
    "/sys/fs/cgroup",
    {"memory.max", "memory.high"},
    "memory.current",
    {"\nactive_file ", "\ninactive_file ", "\nslab_reclaimable "},
};

static char *read_text(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* Returns `otherwise` if the key is missing or no number follows it, as in a limit of "max". */
static uint64_t number_after(const char *text, const char *key, uint64_t otherwise)
{
    const char *line = text ? strstr(text, key) : NULL;
    char *end = NULL;
    uint64_t number = line ? g_ascii_strtoull(line + strlen(key), &end, 10) : 0;

    return line && end != line + strlen(key) ? number : otherwise;
}

static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t otherwise)
{
    g_autofree char *text = read_text(folder, name);

    return number_after(text, key, otherwise);
}

/*
 * Returns the lesser of `spare` and what is free in the cgroup. The long memory.stat is read only if it
 * matters.
 */
static uint64_t free_in_cgroup(const struct memory_controller *controller, const char *folder, uint64_t spare)
{
    uint64_t limit = MIN(read_number(folder, controller->limits[0], "", UINT64_MAX),
                         read_number(folder, controller->limits[1], "", UINT64_MAX));
    uint64_t usage = limit == UINT64_MAX ? 0 : read_number(folder, controller->usage, "", 0);

    if (limit - MIN(limit, usage) >= spare)
        return spare;
    g_autofree char *statistics = read_text(folder, "memory.stat");

    for (size_t i = 0; i < G_N_ELEMENTS(controller->reclaimable) && controller->reclaimable[i]; i++)
        usage -= MIN(usage, number_after(statistics, controller->reclaimable[i], 0));
    return MIN(spare, limit - MIN(limit, usage));
}

/* In a container the mount may show only the end of the path, so missing folders are passed over. */
static uint64_t free_in_ancestors(const struct memory_controller *controller, const char *path,
                                  uint64_t spare)
{
    g_autofree char *folder = g_strconcat(controller->root, path, NULL);

    for (char *end = folder + strlen(folder); end >= folder + strlen(controller->root);
         end = strrchr(folder, '/')) {
        *end = '\0';
        spare = free_in_cgroup(controller, folder, spare);
    }
    return spare;
}

uint64_t memory_free_for(const struct proc *proc)
{
    uint64_t spare = read_number("/proc", "meminfo", "MemAvailable:", UINT32_MAX) * 1024;
    g_autofree char *cgroups = proc_read_file(proc, "cgroup", NULL);
    g_auto(GStrv) lines = g_strsplit(cgroups ? cgroups : "", "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

        if (g_strv_length(fields) == 3 && (!*fields[1] || strstr(fields[1], "memory")))
            spare = free_in_ancestors(*fields[1] ? &version_1 : &version_2, fields[2], spare);
    }
    return spare;
}

uint64_t memory_max_mappings(void)
{
    return read_number("/proc/sys/vm", "max_map_count", "", DEFAULT_MAX_MAPPINGS);
}
