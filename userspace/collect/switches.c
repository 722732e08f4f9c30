#include "collect/switches.h"

#include "collect/arena_file.h"
#include "collect/moment.h"
#include "collect/twin_map.h"

/* A millisecond or two of writing. */
#define SWITCHES_PER_CHECK 256
/* A process waits for at least so long, unless the collector has been silent for longer. */
#define SURE_WAIT_CYCLES UINT64_C(3000000000)

struct switches {
    struct tally *tally;
    bool has_succeeded;
    char *first_failure;
};

struct switches *switches_new(struct tally *tally)
{
    struct switches *switches = g_new(struct switches, 1);

    *switches = (struct switches){.tally = tally};
    return switches;
}

void switches_free(struct switches *switches)
{
    g_free(switches->first_failure);
    g_free(switches);
}

static void note_failure(struct switches *switches, const char *cause)
{
    tally_add(switches->tally, LOSS_SOME_TARGETS, cause, 1);
    if (!switches->first_failure)
        switches->first_failure = g_strdup(cause);
}

void switches_note_closed(struct switches *switches)
{
    g_autofree char *cause = g_strdup_printf(
        "its memory cannot be opened (%s), as when it is not dumpable or kernel.yama.ptrace_scope forbids "
        "that; record as root",
        g_strerror(errno));

    note_failure(switches, cause);
}

void switches_note_answer(struct switches *switches, uint64_t since)
{
    tally_add(switches->tally, LOSS_SOME_TARGETS, "it may have gone on before the collector answered",
              __rdtsc() - since > SURE_WAIT_CYCLES);
}

bool switches_check(const struct switches *switches, GError **error)
{
    return switches->has_succeeded || !switches->first_failure ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "--cti could keep the targets of no process: %s",
                switches->first_failure);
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
static int read_byte(const struct job *job, const struct switch_byte *byte)
{
    uint8_t value;

    return pread(job->access->memory, &value, 1, (off_t)(job->bias + byte->address)) == 1 ? value : -1;
}

static const struct switch_byte *byte_at(const struct job *job, guint step)
{
    return &g_array_index(job->bytes, struct switch_byte, job->on ? step : job->bytes->len - 1 - step);
}

static uint8_t wanted_value(const struct job *job, const struct switch_byte *byte)
{
    return job->on ? byte->on : byte->off;
}

static bool is_done(const struct job *job)
{
    const struct switch_byte *last = byte_at(job, job->bytes->len - 1);

    return read_byte(job, last) == wanted_value(job, last);
}

static bool will_stay(const struct switch_access *access)
{
    if (access->arena < 0)
        return true;
    access->stay_present(access->data);
    return arena_read_changes(access->arena) == access->changes;
}

/* One byte at a time, since a uprobe or a breakpoint may come to stand beside it. False if it is no use. */
static bool write_byte(struct job *job, const struct switch_byte *byte)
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

static void account_for(struct switches *switches, const struct job *job, const struct module_file *file)
{
    g_autofree char *cause = NULL;

    switches->has_succeeded |= job->has_written && !job->write_error;
    if (job->write_error)
        cause = g_strdup_printf("its code cannot be written (%s), as under the boot option "
                                "proc_mem.force_override; allow that",
                                g_strerror(job->write_error));
    else if (job->has_foreign_bytes)
        cause = g_strdup_printf("the code of %s differs from its file; remove any breakpoints and uprobes",
                                image_label(file->image));
    if (cause)
        note_failure(switches, cause);
}

enum switch_outcome switches_set(struct switches *switches, const struct switch_access *access,
                                 const struct placement *placement, bool on)
{
    g_autoptr(GError) why_not = NULL;
    module_reading_await(placement->file->reading, MODULE_TWINS, MODULE_WAIT_FOR_GOOD);
    const struct twin_map *map = module_reading_twins(placement->file->reading, &why_not);
    struct job job = {.access = access,
                      .bytes = map ? twin_map_switches(map, &why_not) : NULL,
                      .bias = placement->bias,
                      .on = on};

    if (on && why_not)
        note_failure(switches, why_not->message);
    if (!job.bytes || !job.bytes->len)
        return SWITCHES_LEFT;
    if (is_done(&job)) {
        switches->has_succeeded |= on;
        return SWITCHES_LEFT;
    }
    for (guint step = 0; step < job.bytes->len; step++) {
        if (step % SWITCHES_PER_CHECK == 0 && !will_stay(access))
            return SWITCHES_OVERTAKEN;
        if (!write_byte(&job, byte_at(&job, step)))
            break;
    }
    if (on)
        account_for(switches, &job, placement->file);
    return job.has_written ? SWITCHES_CHANGED : SWITCHES_LEFT;
}

enum switch_outcome switches_set_all(struct switches *switches, const struct switch_access *access,
                                     const GArray *placements, bool on)
{
    enum switch_outcome outcome = SWITCHES_LEFT;

    for (guint i = 0; i < placements->len && outcome != SWITCHES_OVERTAKEN; i++) {
        enum switch_outcome next =
            switches_set(switches, access, &g_array_index(placements, struct placement, i), on);

        outcome = next == SWITCHES_LEFT ? outcome : next;
    }
    return outcome;
}
