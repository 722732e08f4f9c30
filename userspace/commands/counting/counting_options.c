#include "commands/counting/counting_options.h"

#include "base/number.h"
#include "layout/control.h"

#include <string.h>

#define MAX_EVERY 1000000000
#define LEAST_OVERHEAD_PERCENT 0.01

void counting_options_clear(struct counting_options *typed)
{
    g_strfreev(typed->pids);
    g_strfreev(typed->cgroups);
    g_free(typed->duration);
    g_strfreev(typed->regions);
    g_free(typed->mode);
    g_free(typed->every);
    g_free(typed->overhead);
}

unsigned counting_options_count_scopes(const struct counting_options *typed)
{
    return (unsigned)(!!typed->pids + !!typed->all_processes + !!typed->cgroups);
}

static bool check_arguments(const struct counting_options *typed, GError **error)
{
    const char *problem = NULL;

    if (typed->cgroups && typed->cgroups[1])
        problem = "--cgroup takes one cgroup; give one that holds the others, or run one dbmbpf for each";
    else if (typed->pids && typed->pids[1])
        problem = "-p takes one process; run one dbmbpf for each";
    else if (typed->all_code && typed->regions)
        problem = "--all-code counts everything and --region only some regions; give one of them";
    else if (typed->regions && g_strv_length(typed->regions) > CONTROL_MAX_REGIONS)
        problem = "--region may be given at most " G_STRINGIFY(CONTROL_MAX_REGIONS) " times";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

static bool read_scope(const struct counting_options *typed, struct record_options *options, GError **error)
{
    uint64_t pid = 0;

    if (typed->pids && !number_parse_unsigned("-p", typed->pids[0], 1, INT32_MAX, &pid, error))
        return false;
    options->pid = (pid_t)pid;
    options->cgroup = typed->cgroups ? typed->cgroups[0] : NULL;
    options->scope = typed->pids            ? SCOPE_PID
                     : typed->cgroups       ? SCOPE_CGROUP
                     : typed->all_processes ? SCOPE_MACHINE
                                            : SCOPE_COMMAND;
    return true;
}

static bool read_budget(const char *text, double *budget, GError **error)
{
    char *end = NULL;
    double percent = text ? g_ascii_strtod(text, &end) : DEFAULT_OVERHEAD_PERCENT;

    if (text &&
        (*end || text[strspn(text, G_CSET_DIGITS ".")] || percent < LEAST_OVERHEAD_PERCENT || percent > 100))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--overhead takes a percentage from %g to 100, such as 0.5, not '%s'",
                    LEAST_OVERHEAD_PERCENT, text);
    *budget = percent / 100;
    return true;
}

static bool read_mode(const struct counting_options *typed, struct record_options *options, GError **error)
{
    const char *mode = typed->mode                              ? typed->mode
                       : typed->all_processes || typed->cgroups ? "sampled"
                                                                : "exact";
    uint64_t every = 1;

    if (g_str_equal(mode, "sampled")) {
        options->mode = MODE_SAMPLED;
        return typed->every ? fail(error, DBMBPF_ERROR_USAGE,
                                   "--every is not for sampled mode; give --mode exact, or use --overhead")
                            : read_budget(typed->overhead, &options->budget, error);
    }
    if (!g_str_equal(mode, "exact"))
        return fail(error, DBMBPF_ERROR_USAGE, "--mode takes 'exact' or 'sampled', not '%s'", mode);
    if (typed->overhead)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--overhead is not for exact mode; give --mode sampled, or use --every");
    if (typed->every && !number_parse_unsigned("--every", typed->every, 1, MAX_EVERY, &every, error))
        return false;
    options->mode = every > 1 ? MODE_EVERY : MODE_EXACT;
    options->every = every > 1 ? (uint32_t)every : 0;
    return true;
}

bool counting_options_read(const struct counting_options *typed, struct record_options *options,
                           GError **error)
{
    options->all_code = typed->all_code;
    options->regions = typed->regions;
    return check_arguments(typed, error) && read_scope(typed, options, error) &&
           read_mode(typed, options, error) &&
           (!typed->duration || number_parse_seconds("-d", typed->duration, &options->duration_ns, error));
}
