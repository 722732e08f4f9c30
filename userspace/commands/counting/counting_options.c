#include "commands/counting/counting_options.h"

#include "base/number.h"
#include "layout/control.h"

#include <string.h>

#define MAX_EVERY 1000000000
#define LEAST_OVERHEAD_PERCENT 0.01

void record_words_clear(struct record_words *words)
{
    g_strfreev(words->pids);
    g_strfreev(words->cgroups);
    g_free(words->duration);
    g_strfreev(words->regions);
    g_free(words->mode);
    g_free(words->every);
    g_free(words->overhead);
}

unsigned record_words_count_scopes(const struct record_words *words)
{
    return (unsigned)(!!words->pids + !!words->all_processes + !!words->cgroups);
}

static bool check_words(const struct record_words *words, GError **error)
{
    const char *problem = NULL;

    if (words->cgroups && words->cgroups[1])
        problem = "--cgroup takes one cgroup; give one that holds the others, or run one dbmbpf for each";
    else if (words->pids && words->pids[1])
        problem = "-p takes one process; run one dbmbpf for each";
    else if (words->all_code && words->regions)
        problem = "--all-code counts everything and --region only some regions; give one of them";
    else if (words->regions && g_strv_length(words->regions) > CONTROL_MAX_REGIONS)
        problem = "--region may be given at most " G_STRINGIFY(CONTROL_MAX_REGIONS) " times";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

static bool read_scope(const struct record_words *words, struct record_options *options, GError **error)
{
    uint64_t pid = 0;

    if (words->pids && !number_parse_unsigned("-p", words->pids[0], 1, INT32_MAX, &pid, error))
        return false;
    options->pid = (pid_t)pid;
    options->cgroup = words->cgroups ? words->cgroups[0] : NULL;
    options->scope = words->pids            ? SCOPE_PID
                     : words->cgroups       ? SCOPE_CGROUP
                     : words->all_processes ? SCOPE_MACHINE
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

static bool read_mode(const struct record_words *words, struct record_options *options, GError **error)
{
    const char *mode = words->mode                              ? words->mode
                       : words->all_processes || words->cgroups ? "sampled"
                                                                : "exact";
    uint64_t every = 1;

    if (g_str_equal(mode, "sampled")) {
        options->mode = MODE_SAMPLED;
        return words->every ? fail(error, DBMBPF_ERROR_USAGE,
                                   "--every is not for sampled mode; give --mode exact, or use --overhead")
                            : read_budget(words->overhead, &options->budget, error);
    }
    if (!g_str_equal(mode, "exact"))
        return fail(error, DBMBPF_ERROR_USAGE, "--mode takes 'exact' or 'sampled', not '%s'", mode);
    if (words->overhead)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--overhead is not for exact mode; give --mode sampled, or use --every");
    if (words->every && !number_parse_unsigned("--every", words->every, 1, MAX_EVERY, &every, error))
        return false;
    options->mode = every > 1 ? MODE_EVERY : MODE_EXACT;
    options->every = every > 1 ? (uint32_t)every : 0;
    return true;
}

bool record_words_read(const struct record_words *words, struct record_options *options, GError **error)
{
    options->all_code = words->all_code;
    options->regions = words->regions;
    return check_words(words, error) && read_scope(words, options, error) &&
           read_mode(words, options, error) &&
           (!words->duration || number_parse_seconds("-d", words->duration, &options->duration_ns, error));
}
