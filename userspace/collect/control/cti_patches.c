#include "collect/control/cti_patches.h"

#include "collect/arena/arena_file.h"
#include "collect/modules/twin_map.h"
#include "collect/system/moment.h"

/* A millisecond or two of writing. */
#define SWITCHES_PER_CHECK 256
/* A process waits for at least so long, unless the collector has been silent for longer. */
#define SURE_WAIT_CYCLES UINT64_C(3000000000)
#define SLICE (10 * NS_PER_MS)
/* For a worker to find a module's sites. Most take less, and their processes then need no second call. */
#define PATIENCE (5 * NS_PER_MS)
/* Processor time, for some four million sites. */
#define TIME_LIMIT (10 * NS_PER_SECOND)
/* The process alone says that an earlier collector left sites on. They only slow it down. */
#define LEFTOVER_TIME_LIMIT NS_PER_SECOND

struct cti_patches {
    struct loss_counts *loss_counts;
    bool has_succeeded;
    bool was_asked; /* to switch anything on */
    char *first_failure;
};

struct cti_patches *cti_patches_new(struct loss_counts *loss_counts)
{
    struct cti_patches *cti_patches = g_new(struct cti_patches, 1);

    *cti_patches = (struct cti_patches){.loss_counts = loss_counts};
    return cti_patches;
}

void cti_patches_free(struct cti_patches *cti_patches)
{
    g_free(cti_patches->first_failure);
    g_free(cti_patches);
}

static void note_failure(struct cti_patches *cti_patches, const char *cause)
{
    loss_counts_add(cti_patches->loss_counts, LOSS_SOME_TARGETS, cause, 1);
    if (!cti_patches->first_failure)
        cti_patches->first_failure = g_strdup(cause);
}

void cti_patches_note_closed(struct cti_patches *cti_patches)
{
    g_autofree char *cause = g_strdup_printf(
        "its memory cannot be opened (%s), as when it is not dumpable or kernel.yama.ptrace_scope forbids "
        "that; record as root",
        g_strerror(errno));

    note_failure(cti_patches, cause);
}

void cti_patches_note_answer(struct cti_patches *cti_patches, uint64_t since)
{
    loss_counts_add(cti_patches->loss_counts, LOSS_SOME_TARGETS,
                    "it may have gone on before the collector answered",
                    machine_cycles() - since > SURE_WAIT_CYCLES);
}

bool cti_patches_check(const struct cti_patches *cti_patches, GError **error)
{
    return cti_patches->has_succeeded || !cti_patches->first_failure ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "--cti could keep the targets of no process: %s",
                cti_patches->first_failure);
}

/* One module of one process. */
struct job {
    const struct switch_access *access;
    const GArray *bytes;
    uint64_t bias;
    bool on;
    bool has_written;
    bool has_foreign_bytes;
    int write_error;
};

/* -1 if the process has ended. */
static int read_byte(const struct job *job, const struct cti_patch *byte)
{
    uint8_t value;

    return pread(job->access->memory, &value, 1, (off_t)(job->bias + byte->address)) == 1 ? value : -1;
}

static const struct cti_patch *byte_at(const struct job *job, guint step)
{
    return &g_array_index(job->bytes, struct cti_patch, job->on ? step : job->bytes->len - 1 - step);
}

static uint8_t wanted_value(const struct job *job, const struct cti_patch *byte)
{
    return job->on ? byte->on : byte->off;
}

static bool is_done(const struct job *job)
{
    const struct cti_patch *last = byte_at(job, job->bytes->len - 1);

    return read_byte(job, last) == wanted_value(job, last);
}

static bool will_stay(const struct switch_access *access)
{
    if (access->arena < 0)
        return true;
    access->renew_heartbeat(access->data);
    return arena_read_changes(access->arena) == access->changes;
}

/* One byte at a time, since a uprobe or a breakpoint may come to stand beside it. False if it is no use. */
static bool write_byte(struct job *job, const struct cti_patch *byte)
{
    uint8_t wanted = wanted_value(job, byte);
    int value = read_byte(job, byte);

    if (value < 0 || value == wanted)
        return value >= 0;
    if (value != byte->off && value != byte->on) {
        job->has_foreign_bytes = true;
        return true;
    }
    ssize_t written = pwrite(job->access->memory, &wanted, 1, (off_t)(job->bias + byte->address));
    job->write_error = written < 0 ? errno : 0;
    job->has_written |= written == 1;
    return written == 1;
}

static void account_for(struct cti_patches *cti_patches, const struct job *job,
                        const struct module_file *file)
{
    g_autofree char *cause = NULL;

    cti_patches->has_succeeded |= job->has_written && !job->write_error;
    if (job->write_error)
        cause = g_strdup_printf("its code cannot be written (%s), as under the boot option "
                                "proc_mem.force_override; allow that",
                                g_strerror(job->write_error));
    else if (job->has_foreign_bytes)
        cause = g_strdup_printf("the code of %s differs from its file; remove any breakpoints and uprobes",
                                image_label(file->image));
    if (cause)
        note_failure(cti_patches, cause);
}

/* One call of cti_patches_set(). */
struct slice {
    struct cti_patches *cti_patches;
    const struct switch_access *access;
    bool on;
    uint64_t start_ns; /* of the thread's processor time */
    uint64_t end_ns;   /* by the clock on the wall, since a write may wait for a page */
};

static bool is_past_limit(const struct slice *slice)
{
    return slice->access->progress->spent_ns[slice->on] +
               (clock_ns(CLOCK_THREAD_CPUTIME_ID) - slice->start_ns) >
           (slice->cti_patches->was_asked ? TIME_LIMIT : LEFTOVER_TIME_LIMIT);
}

static enum switch_outcome pause_job(const struct job *job, const struct mapped_module *placement, guint step)
{
    struct switch_progress *progress = job->access->progress;

    progress->unfinished = *placement;
    progress->changes = job->access->changes;
    progress->on = job->on;
    progress->step = step;
    progress->has_written = job->has_written;
    progress->has_foreign_bytes = job->has_foreign_bytes;
    return SWITCHES_UNFINISHED;
}

static enum switch_outcome write_bytes(const struct slice *slice, struct job *job,
                                       const struct mapped_module *placement, guint first)
{
    for (guint step = first; step < job->bytes->len; step++) {
        bool checks = step % SWITCHES_PER_CHECK == 0;

        if (checks && !will_stay(job->access))
            return SWITCHES_OVERTAKEN;
        if (checks && is_past_limit(slice)) {
            if (job->on)
                note_failure(slice->cti_patches, "switching its sites on took too long");
            break;
        }
        if (checks && step > first && now_ns() >= slice->end_ns)
            return pause_job(job, placement, step);
        if (!write_byte(job, byte_at(job, step)))
            break;
    }
    if (job->on)
        account_for(slice->cti_patches, job, placement->file);
    return job->has_written ? SWITCHES_CHANGED : SWITCHES_LEFT;
}

/* `earlier` is how far the last slice got with this module, or NULL. */
static enum switch_outcome set_module(const struct slice *slice, const struct mapped_module *placement,
                                      const struct switch_progress *earlier)
{
    struct module_reading *reading = placement->file->reading;
    g_autoptr(GError) why_not = NULL;

    /* We have switched nothing on in a module that is still being read, and do not wait long for leftovers.
     */
    if (!module_reading_await(reading, MODULE_SITES,
                              slice->access->is_last && !slice->cti_patches->was_asked ? LEFTOVER_TIME_LIMIT
                                                                                       : PATIENCE))
        return slice->access->is_last ? SWITCHES_LEFT : SWITCHES_UNFINISHED;
    const struct twin_map *map = module_reading_twins(reading, MODULE_SITES, &why_not);
    struct job job = {
        .access = slice->access,
        .bytes = map ? twin_map_patches(map, &why_not) : NULL,
        .bias = placement->bias,
        .on = slice->on,
        .has_written = earlier && earlier->has_written,
        .has_foreign_bytes = earlier && earlier->has_foreign_bytes,
    };

    if (job.on && why_not)
        note_failure(slice->cti_patches, why_not->message);
    if (!job.bytes || !job.bytes->len)
        return SWITCHES_LEFT;
    if (!earlier && is_done(&job)) {
        slice->cti_patches->has_succeeded |= job.on;
        return SWITCHES_LEFT;
    }
    return write_bytes(slice, &job, placement, earlier ? earlier->step : 0);
}

static bool is_same(const struct mapped_module *a, const struct mapped_module *b)
{
    return a->file == b->file && a->bias == b->bias;
}

/* The module that the last slice was in comes first, unless it may have been loaded anew since. */
static enum switch_outcome set_modules(const struct slice *slice, const GArray *placements)
{
    struct switch_progress earlier = *slice->access->progress;
    bool resumes = earlier.changes == slice->access->changes && earlier.on == slice->on;
    const struct mapped_module *all = (const void *)placements->data;
    enum switch_outcome outcome = SWITCHES_LEFT;
    guint resumed = placements->len;

    slice->access->progress->unfinished.file = NULL;
    for (guint i = 0; i < placements->len; i++) {
        module_reading_await(all[i].file->reading, MODULE_SITES, 0);
        resumed = resumes && is_same(&all[i], &earlier.unfinished) ? i : resumed;
    }
    if (resumed < placements->len)
        outcome = set_module(slice, &all[resumed], &earlier);
    for (guint i = 0; i < placements->len && outcome < SWITCHES_OVERTAKEN; i++) {
        enum switch_outcome next = i == resumed ? SWITCHES_LEFT : set_module(slice, &all[i], NULL);

        outcome = MAX(outcome, next);
    }
    return outcome;
}

/* The callers see to a wait that takes one slice. A process may end during a longer one, so it is told of
 * early. */
static void watch_wait(const struct slice *slice, bool is_over)
{
    struct switch_progress *progress = slice->access->progress;

    if (!progress->waits_since && !is_over)
        progress->waits_since = slice->access->answered_at;
    if (progress->waits_since && progress->waits_since != UINT64_MAX &&
        machine_cycles() - progress->waits_since > SURE_WAIT_CYCLES) {
        cti_patches_note_answer(slice->cti_patches, progress->waits_since);
        progress->waits_since = UINT64_MAX;
    }
    if (is_over)
        progress->waits_since = 0;
}

enum switch_outcome cti_patches_set(struct cti_patches *cti_patches, const struct switch_access *access,
                                    const GArray *placements, bool on)
{
    struct slice slice = {cti_patches, access, on, clock_ns(CLOCK_THREAD_CPUTIME_ID),
                          access->is_last ? UINT64_MAX : now_ns() + SLICE};

    cti_patches->was_asked |= on;
    enum switch_outcome outcome = set_modules(&slice, placements);
    uint64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - slice.start_ns;

    /* Or a process that loads a library again and again would reach the limit in the end. */
    access->progress->spent_ns[on] = outcome < SWITCHES_OVERTAKEN && !is_past_limit(&slice)
                                         ? 0
                                         : access->progress->spent_ns[on] + spent_ns;
    if (on)
        watch_wait(&slice, outcome < SWITCHES_OVERTAKEN);
    return outcome;
}
