/*
 * Each job has two halves, which stand together here. The static function runs in the worker and encodes a
 * result. The module_job_ function runs in the collector and decodes it, without trusting it.
 */
#include "collect/modules/module_jobs.h"

#include "collect/modules/tick_table.h"
#include "collect/modules/twin_search.h"
#include "collect/system/descriptor.h"
#include "collect/workers/worker.h"
#include "elf/dwarf.h"
#include "elf/file.h"
#include "elf/symbols.h"
#include "layout/no_libc.h"
#include "recording/writer.h"

#define MAX_IDENTITY_LENGTH 256
/* This is enough for about ten million symbols. It is kept low because the store waits for the job. */
#define SYMBOLS_CPU_SECONDS 3
/*
 * A job's output is limited by the size of the module's notes and code, since that is what its process is
 * charged for.
 */
#define OUTPUT_FACTOR 8
#define OUTPUT_SLACK (4 << 20)

/* Makes sure that an error starts with the file's name. */
static GBytes *run_on_file(struct worker_job *job, const char *label, int stop, GError **error)
{
    GError *failure = NULL;

    g_strlcpy(job->text, label, sizeof(job->text));
    GBytes *output = worker_run(job, stop, NULL, &failure);
    if (failure && !g_str_has_prefix(failure->message, job->text))
        g_prefix_error(&failure, "%s: ", label);
    if (failure)
        g_propagate_error(error, failure);
    return output;
}

static struct worker_job quick_job(worker_function *run, int fd)
{
    return (struct worker_job){.run = run, .files = {fd}, .file_count = 1, .limits = worker_limits_quick()};
}

static struct worker_job long_job(worker_function *run, int fd, int debug_fd)
{
    return (struct worker_job){.run = run,
                               .files = {fd, debug_fd},
                               .file_count = debug_fd < 0 ? 1 : 2,
                               .limits = worker_limits_for(fd, debug_fd)};
}

static struct worker_job job_for_module(worker_function *run, const struct image *image,
                                        const struct debug_files *debug)
{
    struct worker_job job = long_job(run, image_fd(image), debug ? debug->own : -1);

    /* Descriptors are sent without gaps, so the module stands in for a debug file that it lacks. */
    if (debug && debug->shared >= 0) {
        job.files[1] = job.files[job.file_count - 1];
        job.files[2] = debug->shared;
        job.file_count = 3;
        job.limits = worker_limits_for(job.files[1], debug->shared);
    }
    job.number = image_build_hash(image);
    job.limits.output =
        MIN(OUTPUT_SLACK + OUTPUT_FACTOR * image_claimed_size(image), RECORDING_MAX_MODULE_BYTES);
    return job;
}

static GBytes *run_on_module(worker_function *run, const struct image *image, int stop, GError **error)
{
    struct worker_job job = job_for_module(run, image, NULL);

    return run_on_file(&job, image_label(image), stop, error);
}

bool module_check_build(const struct image *image, uint64_t hash, GError **error)
{
    uint64_t own = image_build_hash(image);

    return !hash || !own || hash == own ||
           fail(error, DBMBPF_ERROR_DAMAGED,
                "%s was overwritten before the collector had read it; replace it by renaming instead",
                image_label(image));
}

/* Opens the module in a worker that run_on_module() started, and checks that it is still the same build. */
static struct image *reopen_module(const struct worker_job *job, GError **error)
{
    g_autoptr(Image) image = image_open(job->files[0], job->text, error);

    return image && module_check_build(image, job->number, error) ? g_steal_pointer(&image) : NULL;
}

/* ---- Headers ---- */

static bool open_image(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_autoptr(Image) image = image_open(job->files[0], job->text, error);

    if (image)
        image_encode(image, output);
    return image != NULL;
}

struct image *module_job_open_image(int fd, const char *label, GError **error)
{
    struct worker_job job = quick_job(open_image, fd);
    g_autoptr(GBytes) output = run_on_file(&job, label, -1, error);

    if (!output)
        return NULL;
    struct cursor cursor = cursor_over_bytes(output);
    return image_decode(&cursor, fd, label, error);
}

static bool find_no_libc(const struct worker_job *job, GByteArray *output, GError **error G_GNUC_UNUSED)
{
    g_auto(ElfFile) file = file_begin(job->files[0]);

    if (file.elf && file_find_section(file.elf, NO_LIBC_SECTION, &(GElf_Shdr){0}))
        bytes_append_uleb(output, true);
    return true;
}

bool module_job_lacks_libc(int fd)
{
    struct worker_job job = quick_job(find_no_libc, fd);
    g_autoptr(GBytes) output = worker_run(&job, -1, NULL, NULL);

    return output && g_bytes_get_size(output) > 0;
}

/* If the job's `number` is not 0, this reads the link to the file that dwz split off. */
static bool read_debug_link(const struct worker_job *job, GByteArray *output, GError **error G_GNUC_UNUSED)
{
    struct debug_link link =
        job->number ? debug_link_read_shared(job->files[0]) : debug_link_read(job->files[0]);

    bytes_append_string(output, link.build_id);
    bytes_append_string(output, link.name);
    return true;
}

static struct debug_link run_for_link(int fd, bool is_shared)
{
    struct worker_job job = quick_job(read_debug_link, fd);

    job.number = is_shared;
    g_autoptr(GBytes) output = worker_run(&job, -1, NULL, NULL);
    struct debug_link link = {.is_path = is_shared};

    if (!output)
        return link;
    struct cursor cursor = cursor_over_bytes(output);
    g_strlcpy(link.build_id, cursor_string(&cursor), sizeof(link.build_id));
    g_strlcpy(link.name, cursor_string(&cursor), sizeof(link.name));
    return link;
}

struct debug_link module_job_read_debug_link(int fd)
{
    return run_for_link(fd, false);
}

struct debug_link module_job_read_shared_link(int fd)
{
    return run_for_link(fd, true);
}

/* ---- Facts ---- */

static bool read_facts(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_autoptr(Image) image = reopen_module(job, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;
    bool is_notes_only = false;
    bool traces = false;

    if (!notes)
        return false;
    for (uint32_t i = 0; i < notes->function_count; i++) {
        is_notes_only |= notes->functions[i].refusal == NOTE_REFUSED_NOTES_ONLY;
        traces |= function_has_third_body(&notes->functions[i]);
    }
    bytes_append_uleb(output, is_notes_only);
    bytes_append_uleb(output, traces);
    bytes_append_uleb(output, notes->marker_count);
    for (uint32_t i = 0; i < notes->marker_count; i++)
        bytes_append_string(output, notes->markers[i].region);
    g_autoptr(GArray) ranges = tick_table_build(image, notes);
    g_byte_array_append(output, (const guint8 *)ranges->data, ranges->len * sizeof(struct tick_range));
    return true;
}

struct module_facts *module_job_read_facts(const struct image *image, int stop, GError **error)
{
    g_autoptr(GBytes) output = run_on_module(read_facts, image, stop, error);

    if (!output)
        return NULL;
    struct cursor cursor = cursor_over_bytes(output);
    struct module_facts *facts = g_new(struct module_facts, 1);

    facts->is_notes_only = cursor_uleb(&cursor);
    facts->has_third_body = cursor_uleb(&cursor);
    facts->regions = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t left = cursor_count(&cursor); left && !cursor.fault; left--)
        g_ptr_array_add(facts->regions, g_strdup(cursor_string(&cursor)));
    facts->tick_table = tick_table_decode(&cursor);
    if (cursor_check(&cursor, image_label(image), error))
        return facts;
    module_facts_free(facts);
    return NULL;
}

void module_facts_free(struct module_facts *facts)
{
    g_ptr_array_unref(facts->regions);
    g_array_unref(facts->tick_table);
    g_free(facts);
}

/* ---- Contents ---- */

static void append_sized(GByteArray *output, GBytes *bytes)
{
    bytes_append_uleb(output, g_bytes_get_size(bytes));
    g_byte_array_append(output, g_bytes_get_data(bytes, NULL), (guint)g_bytes_get_size(bytes));
}

/*
 * libelf and libdw silently skip what they have no memory for, so errno is the only sign that lines are
 * missing.
 */
static GBytes *read_lines_of(const struct worker_job *job, int fd, const struct notes *notes, GError **error)
{
    errno = 0;
    g_autoptr(GBytes) lines = lines_read(fd, job->files[2], notes);

    return errno != ENOMEM || worker_fail_for_memory(&job->limits, error) ? g_steal_pointer(&lines) : NULL;
}

/* Tries the module's own DWARF, and then its debug file. */
static GBytes *read_lines(const struct worker_job *job, const struct notes *notes, GError **error)
{
    g_autoptr(GBytes) lines = read_lines_of(job, job->files[0], notes, error);

    return !lines || g_bytes_get_size(lines) ? g_steal_pointer(&lines)
                                             : read_lines_of(job, job->files[1], notes, error);
}

bool module_job_put_contents(const struct worker_job *job, const char *identity, const struct notes *notes,
                             GBytes *code, bool with_lines, GByteArray *output, GError **error)
{
    uint32_t untraceable = 0;
    g_autoptr(GBytes) lines = with_lines ? read_lines(job, notes, error) : g_bytes_new(NULL, 0);

    if (!lines)
        return false;
    for (uint32_t i = 0; i < notes->function_count; i++)
        untraceable +=
            notes->functions[i].refusal == NOTE_COUNTED && !function_has_third_body(&notes->functions[i]);
    bytes_append_string(output, identity);
    bytes_append_uleb(output, notes_lack_clock(notes));
    bytes_append_uleb(output, untraceable);
    append_sized(output, notes->segments);
    append_sized(output, code);
    append_sized(output, lines);
    return true;
}

static bool read_contents(const struct worker_job *job, bool with_lines, GByteArray *output, GError **error)
{
    g_autoptr(Image) image = reopen_module(job, error);
    const char *identity = image ? image_identity(image, error) : NULL;
    g_autoptr(GBytes) code = identity ? image_read_code(image, error) : NULL;

    if (!code ||
        !module_job_put_contents(job, identity, image_notes(image, NULL), code, with_lines, output, error))
        return false;
    /* The file may have been overwritten while it was being read. */
    g_autoptr(Image) again = reopen_module(job, error);
    return again != NULL;
}

static bool read_with_lines(const struct worker_job *job, GByteArray *output, GError **error)
{
    return read_contents(job, true, output, error);
}

static bool read_without_lines(const struct worker_job *job, GByteArray *output, GError **error)
{
    return read_contents(job, false, output, error);
}

struct module_contents *module_job_take_contents(struct worker_job *job, const char *label, int stop,
                                                 GError **error)
{
    g_autoptr(GBytes) output = run_on_file(job, label, stop, error);

    if (!output)
        return NULL;
    struct cursor cursor = cursor_over_bytes(output);
    g_autoptr(ModuleContents) contents = g_new0(struct module_contents, 1);

    contents->identity = g_strdup_printf("%.*s", MAX_IDENTITY_LENGTH, cursor_string(&cursor));
    contents->lacks_clock = cursor_uleb(&cursor);
    contents->untraceable = (uint32_t)cursor_uleb_max(&cursor, UINT32_MAX);
    contents->notes = cursor_take_sized(&cursor, output);
    contents->code = cursor_take_sized(&cursor, output);
    contents->lines = cursor_take_sized(&cursor, output);
    return cursor_check(&cursor, label, error) ? g_steal_pointer(&contents) : NULL;
}

struct module_contents *module_job_read_contents(const struct image *image, const struct debug_files *debug,
                                                 int stop, GError **error)
{
    struct worker_job job = job_for_module(debug ? read_with_lines : read_without_lines, image, debug);

    return module_job_take_contents(&job, image_label(image), stop, error);
}

void module_contents_free(struct module_contents *contents)
{
    g_free(contents->identity);
    g_bytes_unref(contents->notes);
    g_bytes_unref(contents->code);
    g_bytes_unref(contents->lines);
    g_free(contents->why_no_lines);
    g_free(contents);
}

/* ---- Twins and symbols ---- */

static bool read_twins(const struct worker_job *job, bool with_targets, GByteArray *output, GError **error)
{
    g_autoptr(Image) image = reopen_module(job, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;

    if (notes)
        twin_search(image, notes, with_targets, output);
    return notes != NULL;
}

static bool read_sites(const struct worker_job *job, GByteArray *output, GError **error)
{
    return read_twins(job, false, output, error);
}

static bool read_targets(const struct worker_job *job, GByteArray *output, GError **error)
{
    return read_twins(job, true, output, error);
}

struct twin_map *module_job_read_twins(const struct image *image, bool with_targets, int stop, GError **error)
{
    g_autoptr(GBytes) output = run_on_module(with_targets ? read_targets : read_sites, image, stop, error);

    return output ? twin_map_decode(output, image, error) : NULL;
}

static bool read_symbols(const struct worker_job *job, GByteArray *output, GError **error)
{
    errno = 0;
    g_autoptr(Symbols) symbols = symbols_read(job->files[0], job->files[1]);

    if (errno == ENOMEM)
        return worker_fail_for_memory(&job->limits, error);
    symbols_encode(symbols, output);
    return true;
}

GBytes *module_job_read_symbols(int fd, int debug_fd, GError **error)
{
    struct worker_job job = long_job(read_symbols, fd, debug_fd);

    job.limits.cpu_seconds = SYMBOLS_CPU_SECONDS;
    job.limits.seconds = worker_limits_quick().seconds * SYMBOLS_CPU_SECONDS;
    return worker_run(&job, -1, NULL, error);
}
