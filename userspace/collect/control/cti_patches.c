#include "collect/control/cti_patches.h"

#include "collect/arena/arena_file.h"
#include "collect/modules/twin_map.h"
#include "collect/system/moment.h"

/* The heartbeat and the clocks are looked at after this many sites: a millisecond or two of writing. */
#define PATCHES_PER_CHECK 256
/* A process waits for its answer at least this long, if the heartbeat is kept up. */
#define SURE_WAIT_CYCLES UINT64_C(3000000000)
#define SLICE (10 * NS_PER_MS)
/* For a worker to find a module's sites. Most modules take less, and then need no second slice. */
#define WAIT_FOR_SITES (5 * NS_PER_MS)
/* Of CPU time for one answer. That is enough for some four million sites. */
#define TIME_LIMIT (10 * NS_PER_SECOND)
/*
 * The limit without --cti, for turning off what an earlier collector left on. It is low because there is only
 * the process's word for that, and such sites do no more than slow it down.
 */
#define LEFTOVER_TIME_LIMIT NS_PER_SECOND

struct cti_patches {
    struct loss_counts *loss_counts;
    bool has_succeeded;
    bool was_asked; /* to turn any site on */
    char *first_failure;
};

struct cti_patches *cti_patches_new(struct loss_counts *loss_counts)
{
    struct cti_patches *patches = g_new(struct cti_patches, 1);

    *patches = (struct cti_patches){.loss_counts = loss_counts};
    return patches;
}

void cti_patches_free(struct cti_patches *patches)
{
    g_free(patches->first_failure);
    g_free(patches);
}

static void note_failure(struct cti_patches *patches, const char *cause)
{
    g_debug("--cti will miss targets of a process: %s", cause);
    loss_counts_add(patches->loss_counts, LOSS_SOME_TARGETS, cause, 1);
    if (!patches->first_failure)
        patches->first_failure = g_strdup(cause);
}

void cti_patches_note_unopened(struct cti_patches *patches)
{
    g_autofree char *cause = g_strdup_printf(
        "its memory cannot be opened (%s), as when it is not dumpable or kernel.yama.ptrace_scope forbids "
        "that; record as root",
        g_strerror(errno));

    note_failure(patches, cause);
}

void cti_patches_note_answer(struct cti_patches *patches, uint64_t since)
{
    loss_counts_add(patches->loss_counts, LOSS_SOME_TARGETS,
                    "it may have gone on before the collector answered",
                    processor_cycles() - since > SURE_WAIT_CYCLES);
}

bool cti_patches_check(const struct cti_patches *patches, GError **error)
{
    return patches->has_succeeded || !patches->first_failure ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "--cti could keep the targets of no process: %s",
                patches->first_failure);
}

/* The work on one module of one process. */
struct module_patching {
    const struct cti_task *task;
    const GArray *bytes; /* struct cti_patch */
    uint64_t bias;
    bool on;
    bool has_written;
    bool has_foreign_bytes; /* a site held neither of its two values */
    int write_error;
};

/* Returns -1 if the process has ended. */
static int read_byte(const struct module_patching *patching, const struct cti_patch *byte)
{
    uint8_t value;

    return pread(patching->task->memory, &value, 1, (off_t)(patching->bias + byte->address)) == 1 ? value
                                                                                                  : -1;
}

static const struct cti_patch *byte_at(const struct module_patching *patching, guint step)
{
    return &g_array_index(patching->bytes, struct cti_patch,
                          patching->on ? step : patching->bytes->len - 1 - step);
}

static uint8_t wanted_value(const struct module_patching *patching, const struct cti_patch *byte)
{
    return patching->on ? byte->on : byte->off;
}

static bool is_done(const struct module_patching *patching)
{
    const struct cti_patch *last = byte_at(patching, patching->bytes->len - 1);

    return read_byte(patching, last) == wanted_value(patching, last);
}

/* Whether the modules are safe to write to for a while. See gates_will_stay() in control_writer.c. */
static bool will_stay(const struct cti_task *task)
{
    if (task->arena < 0)
        return true;
    task->renew_heartbeat(task->heartbeat_data);
    return arena_read_changes(task->arena) == task->changes;
}

/*
 * Only the one byte is written, since a uprobe or a breakpoint may be put beside it at any time. False if the
 * process has ended or the write failed, so that there is no use in going on.
 */
static bool write_byte(struct module_patching *patching, const struct cti_patch *byte)
{
    uint8_t wanted = wanted_value(patching, byte);
    int value = read_byte(patching, byte);

    if (value < 0 || value == wanted)
        return value >= 0;
    if (value != byte->off && value != byte->on) {
        patching->has_foreign_bytes = true;
        return true;
    }
    ssize_t written = pwrite(patching->task->memory, &wanted, 1, (off_t)(patching->bias + byte->address));
    patching->write_error = written < 0 ? errno : 0;
    patching->has_written |= written == 1;
    return written == 1;
}

static void account_for(struct cti_patches *patches, const struct module_patching *patching,
                        const struct module_file *file)
{
    g_autofree char *cause = NULL;

    patches->has_succeeded |= patching->has_written && !patching->write_error;
    if (patching->write_error)
        cause = g_strdup_printf("its code cannot be written (%s), as under the boot option "
                                "proc_mem.force_override; allow that",
                                g_strerror(patching->write_error));
    else if (patching->has_foreign_bytes)
        cause = g_strdup_printf("the code of %s differs from its file; remove any breakpoints and uprobes",
                                image_label(file->image));
    if (cause)
        note_failure(patches, cause);
}

/* One call of cti_patches_apply(). */
struct cti_slice {
    struct cti_patches *patches;
    const struct cti_task *task;
    uint64_t start_ns; /* by the thread's CPU time */
    uint64_t end_ns;   /* by the monotonic clock, since a write may sleep until a page is read in */
};

static bool is_past_limit(const struct cti_slice *slice)
{
    return slice->task->progress->spent_ns[slice->task->on] +
               (clock_ns(CLOCK_THREAD_CPUTIME_ID) - slice->start_ns) >
           (slice->patches->was_asked ? TIME_LIMIT : LEFTOVER_TIME_LIMIT);
}

static enum cti_outcome pause_patching(const struct module_patching *patching,
                                       const struct mapped_module *module, guint step)
{
    struct cti_progress *progress = patching->task->progress;

    progress->unfinished = *module;
    progress->changes = patching->task->changes;
    progress->on = patching->on;
    progress->step = step;
    progress->has_written = patching->has_written;
    progress->has_foreign_bytes = patching->has_foreign_bytes;
    return CTI_UNFINISHED;
}

static enum cti_outcome write_bytes(const struct cti_slice *slice, struct module_patching *patching,
                                    const struct mapped_module *module, guint first)
{
    for (guint step = first; step < patching->bytes->len; step++) {
        bool checks = step % PATCHES_PER_CHECK == 0;

        if (checks && !will_stay(patching->task))
            return CTI_OUTDATED;
        if (checks && is_past_limit(slice)) {
            if (patching->on)
                note_failure(slice->patches, "switching its sites on took too long");
            break;
        }
        if (checks && step > first && now_ns() >= slice->end_ns)
            return pause_patching(patching, module, step);
        if (!write_byte(patching, byte_at(patching, step)))
            break;
    }
    if (patching->on)
        account_for(slice->patches, patching, module->file);
    return patching->has_written ? CTI_CHANGED : CTI_UNCHANGED;
}

/* `earlier` is how far the last slice got with this module, or NULL. */
static enum cti_outcome set_module(const struct cti_slice *slice, const struct mapped_module *module,
                                   const struct cti_progress *earlier)
{
    struct module_reading *reading = module->file->reading;
    g_autoptr(GError) why_not = NULL;

    /*
     * This collector has turned nothing on in a module whose sites are not known yet. So the last call may
     * give up on it, after a longer wait if there may be leftovers.
     */
    if (!module_reading_await(reading, MODULE_SITES,
                              slice->task->is_last && !slice->patches->was_asked ? LEFTOVER_TIME_LIMIT
                                                                                 : WAIT_FOR_SITES))
        return slice->task->is_last ? CTI_UNCHANGED : CTI_UNFINISHED;
    const struct twin_map *map = module_reading_twins(reading, MODULE_SITES, &why_not);
    struct module_patching patching = {
        .task = slice->task,
        .bytes = map ? twin_map_patches(map, &why_not) : NULL,
        .bias = module->bias,
        .on = slice->task->on,
        .has_written = earlier && earlier->has_written,
        .has_foreign_bytes = earlier && earlier->has_foreign_bytes,
    };

    if (patching.on && why_not)
        note_failure(slice->patches, why_not->message);
    if (!patching.bytes || !patching.bytes->len)
        return CTI_UNCHANGED;
    if (!earlier && is_done(&patching)) {
        slice->patches->has_succeeded |= patching.on;
        return CTI_UNCHANGED;
    }
    return write_bytes(slice, &patching, module, earlier ? earlier->step : 0);
}

/* The module in which the last slice ended comes first, unless it may have been loaded anew since. */
static enum cti_outcome set_modules(const struct cti_slice *slice, const GArray *modules)
{
    struct cti_progress earlier = *slice->task->progress;
    bool resumes = earlier.changes == slice->task->changes && earlier.on == slice->task->on;
    const struct mapped_module *all = (const void *)modules->data;
    enum cti_outcome outcome = CTI_UNCHANGED;
    guint resumed = modules->len;

    slice->task->progress->unfinished.file = NULL;
    for (guint i = 0; i < modules->len; i++) {
        /* This only starts the search for sites, so that the workers do all modules side by side. */
        module_reading_await(all[i].file->reading, MODULE_SITES, 0);
        resumed = resumes && mapped_module_equal(&all[i], &earlier.unfinished) ? i : resumed;
    }
    if (resumed < modules->len)
        outcome = set_module(slice, &all[resumed], &earlier);
    for (guint i = 0; i < modules->len && cti_is_done(outcome); i++) {
        enum cti_outcome next = i == resumed ? CTI_UNCHANGED : set_module(slice, &all[i], NULL);

        outcome = MAX(outcome, next);
    }
    return outcome;
}

/*
 * Counts the loss as soon as a wait of several slices has grown too long, since the process may end before
 * the patching does. For a wait of one slice, the callers use cti_patches_note_answer().
 */
static void check_long_wait(const struct cti_slice *slice, bool is_over)
{
    struct cti_progress *progress = slice->task->progress;

    if (!progress->waits_since && !is_over)
        progress->waits_since = slice->task->answered_at;
    if (progress->waits_since && progress->waits_since != UINT64_MAX &&
        processor_cycles() - progress->waits_since > SURE_WAIT_CYCLES) {
        cti_patches_note_answer(slice->patches, progress->waits_since);
        progress->waits_since = UINT64_MAX;
    }
    if (is_over)
        progress->waits_since = 0;
}

enum cti_outcome cti_patches_apply(struct cti_patches *patches, const struct cti_task *task)
{
    bool on = task->on;
    struct cti_slice slice = {patches, task, clock_ns(CLOCK_THREAD_CPUTIME_ID),
                              task->is_last ? UINT64_MAX : now_ns() + SLICE};

    patches->was_asked |= on;
    enum cti_outcome outcome = set_modules(&slice, task->modules);
    uint64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - slice.start_ns;

    /* The time starts again after each answer, or a process that reloads a library would reach the limit. */
    task->progress->spent_ns[on] =
        cti_is_done(outcome) && !is_past_limit(&slice) ? 0 : task->progress->spent_ns[on] + spent_ns;
    if (on)
        check_long_wait(&slice, cti_is_done(outcome));
    return outcome;
}
