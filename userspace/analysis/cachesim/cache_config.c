#include "analysis/cachesim/cache_config.h"

#include "base/number.h"

#include <inttypes.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define MAX_LINE 4096
#define MAX_CORES 1024
/* The limit for all caches together. An entry takes about 20 bytes of memory. */
#define MAX_ENTRIES (128 * MIB)

static const struct cache_config defaults = {
    .levels = {[LEVEL_L1I] = {32 * KIB, 8, POLICY_LRU},
               [LEVEL_L1D] = {32 * KIB, 8, POLICY_LRU},
               [LEVEL_L2] = {MIB, 16, POLICY_LRU},
               [LEVEL_LLC] = {8 * MIB, 16, POLICY_LRU},
               [LEVEL_TLB] = {1536, 12, POLICY_LRU}},
    .line = 64,
    .page = 4 * KIB,
    .cores = 64,
};

const char *cache_level_name(enum cache_level level)
{
    static const char *const names[LEVEL_COUNT] = {"l1i", "l1d", "l2", "llc", "tlb"};

    return names[level];
}

const char *cache_policy_name(enum cache_policy policy)
{
    static const char *const names[POLICY_COUNT] = {"lru", "fifo", "random"};

    return names[policy];
}

void cache_options_clear(struct cache_options *options)
{
    for (int i = 0; i < LEVEL_COUNT; i++)
        g_free(options->levels[i]);
    g_free(options->line);
    g_free(options->page);
    g_free(options->policy);
    g_free(options->cores);
    g_free(options->warm_up);
}

/* Unlike in other sizes, K is 1024 here: nobody means a cache of 32,000 bytes. */
static bool parse_size(const char *what, const char *text, uint64_t *size, GError **error)
{
    g_autoptr(GRegex) form =
        g_regex_new("^([0-9]{1,10})(?:([KMG])(?:iB)?)?\\z", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (g_regex_match(form, text, 0, &match)) {
        g_autofree char *suffix = g_match_info_fetch(match, 2);
        int letter = suffix ? g_ascii_toupper(*suffix) : 0;

        *size = g_ascii_strtoull(text, NULL, 10) * (letter == 'G'   ? GIB
                                                    : letter == 'M' ? MIB
                                                    : letter        ? KIB
                                                                    : 1);
        if (*size)
            return true;
    }
    return fail(error, DBMBPF_ERROR_USAGE, "%s takes a size above 0, such as 512, 32K or 8M, not '%s'", what,
                text);
}

static bool parse_power_of_two(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *size,
                               GError **error)
{
    return parse_size(what, text, size, error) &&
           ((*size >= min && *size <= max && (*size & (*size - 1)) == 0) ||
            fail(error, DBMBPF_ERROR_USAGE,
                 "%s takes a power of two from %" PRIu64 " to %" PRIu64 ", not '%s'", what, min, max, text));
}

static bool parse_policy(const char *what, const char *text, enum cache_policy *policy, GError **error)
{
    for (*policy = 0; *policy < POLICY_COUNT; ++*policy) {
        if (g_str_equal(text, cache_policy_name(*policy)))
            return true;
    }
    return fail(error, DBMBPF_ERROR_USAGE, "%s takes the policy lru, fifo or random, not '%s'", what, text);
}

/* SIZE[,WAYS[,POLICY]] */
static bool parse_shape(enum cache_level level, const char *text, struct cache_shape *shape, GError **error)
{
    g_auto(GStrv) words = g_strsplit(text, ",", 3);
    g_autofree char *what = g_strconcat("--", cache_level_name(level), NULL);
    g_autofree char *what_ways = g_strconcat("the number of ways in ", what, NULL);
    guint count = g_strv_length(words);
    uint64_t ways = shape->ways;

    if (level == LEVEL_L2 && g_str_equal(text, "none")) {
        shape->size = 0;
        return true;
    }
    if (!parse_size(what, count ? words[0] : "", &shape->size, error) ||
        (count > 1 && !number_parse_unsigned(what_ways, words[1], 1, CACHE_MAX_WAYS, &ways, error)))
        return false;
    shape->ways = (uint32_t)ways;
    return count < 3 || parse_policy(what, words[2], &shape->policy, error);
}

/* Reads a file about one of the host's caches. Returns NULL if it cannot be read. */
static char *read_property(const char *folder, int index, const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/index%d/%s", folder, index, name);
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

static uint64_t read_number(const char *folder, int index, const char *name)
{
    g_autofree char *text = read_property(folder, index, name);
    uint64_t number = 0;

    return text && parse_size(name, text, &number, NULL) ? number : 0;
}

/* Takes the shapes of this machine's caches. Its last level becomes the LLC, even if that is its second. */
static bool copy_host(const char *folder, struct cache_config *model, GError **error)
{
    struct cache_shape found[LEVEL_COUNT] = {0};
    uint64_t depth = 0;

    for (int i = 0; (depth = read_number(folder, i, "level")); i++) {
        g_autofree char *type = read_property(folder, i, "type");
        enum cache_level first = g_strcmp0(type, "Instruction") == 0 ? LEVEL_L1I : LEVEL_L1D;
        enum cache_level level = depth == 1 ? first : depth == 2 ? LEVEL_L2 : LEVEL_LLC;

        found[level].size = read_number(folder, i, "size");
        found[level].ways = (uint32_t)MIN(read_number(folder, i, "ways_of_associativity"), CACHE_MAX_WAYS);
        if (level == LEVEL_L1D)
            model->line = (uint32_t)MIN(read_number(folder, i, "coherency_line_size"), MAX_LINE);
    }
    if (!found[LEVEL_LLC].size) {
        found[LEVEL_LLC] = found[LEVEL_L2];
        found[LEVEL_L2] = (struct cache_shape){0, defaults.levels[LEVEL_L2].ways, POLICY_LRU};
    }
    for (enum cache_level level = 0; level <= LEVEL_LLC; level++) {
        if ((!found[level].size && level != LEVEL_L2) || !found[level].ways || model->line < CACHE_MIN_LINE)
            return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                        "%s does not describe this machine's caches; instead of --like-host, give --l1i, "
                        "--l1d, --l2 and --llc",
                        folder);
        model->levels[level] = found[level];
    }
    return true;
}

static bool check_shape(const struct cache_config *model, enum cache_level level, GError **error)
{
    const struct cache_shape *shape = &model->levels[level];
    uint64_t set = (uint64_t)shape->ways * (level == LEVEL_TLB ? 1 : model->line);

    return shape->size % set == 0 ||
           fail(error, DBMBPF_ERROR_USAGE,
                "--%s has %" PRIu64 " %s, which is no whole number of sets of %u ways; give a multiple of "
                "%" PRIu64 ", or other ways as in --%s SIZE,WAYS",
                cache_level_name(level), shape->size, level == LEVEL_TLB ? "entries" : "bytes", shape->ways,
                set, cache_level_name(level));
}

static bool check(const struct cache_config *model, GError **error)
{
    uint64_t entries = 0;

    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        if (!check_shape(model, level, error))
            return false;
        entries += MIN(cache_config_entries(model, level), MAX_ENTRIES + 1) *
                   (level == LEVEL_LLC ? 1 : model->cores);
    }
    return entries <= MAX_ENTRIES ||
           fail(error, DBMBPF_ERROR_USAGE,
                "the caches of %u cores would hold more than %" PRIu64 " lines, which is the limit; give "
                "smaller sizes, or fewer --cores",
                model->cores, MAX_ENTRIES);
}

static bool parse_levels(const struct cache_options *options, struct cache_config *model, GError **error)
{
    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        struct cache_shape *shape = &model->levels[level];

        if ((options->policy && !parse_policy("--policy", options->policy, &shape->policy, error)) ||
            (options->levels[level] && !parse_shape(level, options->levels[level], shape, error)))
            return false;
    }
    return true;
}

bool cache_config_parse(const struct cache_options *options, struct cache_config *model, GError **error)
{
    *model = defaults;
    if ((options->host && !copy_host(options->host, model, error)) || !parse_levels(options, model, error))
        return false;

    uint64_t line = model->line, cores = model->cores;
    if ((options->line &&
         !parse_power_of_two("--line", options->line, CACHE_MIN_LINE, MAX_LINE, &line, error)) ||
        (options->page && !parse_power_of_two("--page", options->page, line, GIB, &model->page, error)) ||
        (options->cores && !number_parse_unsigned("--cores", options->cores, 1, MAX_CORES, &cores, error)))
        return false;
    model->line = (uint32_t)line;
    model->cores = (uint32_t)cores;
    model->warm_up = cache_config_entries(model, LEVEL_LLC);
    return check(model, error) &&
           (!options->warm_up ||
            number_parse_scaled("--warm-up", options->warm_up, 0, INT64_MAX, &model->warm_up, error));
}

static void append_size(GString *text, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;

    for (; bytes % KIB == 0 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= KIB;
    g_string_append_printf(text, "%" PRIu64 " %s", bytes, units[unit]);
}

char *cache_config_describe(const struct cache_config *model)
{
    GString *text = g_string_new(NULL);

    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        const struct cache_shape *shape = &model->levels[level];
        g_autofree char *name = g_ascii_strup(cache_level_name(level), -1);

        if (!shape->size)
            continue;
        g_string_append_printf(text, "%s ", name);
        if (level == LEVEL_TLB)
            g_string_append_printf(text, "%" PRIu64 " pages of ", shape->size);
        append_size(text, level == LEVEL_TLB ? model->page : shape->size);
        g_string_append_printf(text, " %u-way", shape->ways);
        if (shape->policy != POLICY_LRU)
            g_string_append_printf(text, " %s", cache_policy_name(shape->policy));
        g_string_append(text, ", ");
    }
    g_string_append_printf(text, "%u-byte lines", model->line);
    return g_string_free(text, FALSE);
}
