/*
 * Turns the indirect sites in a process's twins on and off, for `record --cti` (layout/transfers.h).
 *
 * A site is turned on by changing one byte of code, through /proc/PID/mem. Two things make that hard.
 *
 * The work may have been left half done, by a collector that was killed or in the parent of a fork. So a
 * module's sites always go on from first to last, and off from last to first. The byte that would be written
 * last then tells whether the module needs any work.
 *
 * A module may have millions of sites, each takes two system calls, and the thread that makes them also
 * answers all other processes. So the work is done in slices of 10 ms, and has a limit for each answer.
 */
#pragma once

#include "collect/control/mapped_module.h"
#include "collect/limits/loss_counts.h"

/* How far the patching of one process has come. It starts as all zeros. */
struct cti_progress {
    uint64_t spent_ns[2]; /* CPU time for turning sites off [0] and on [1], since the process's last answer */
    /* The time stamp since which it waits through several slices, or UINT64_MAX once that is a counted loss.
     */
    uint64_t waits_since;

    /* The module in which the last slice ended. Its `file` is NULL if there is none. */
    struct mapped_module unfinished;
    /* Where to go on in that module, if the next task has the same `changes` and `on`. */
    uint32_t changes;
    bool on;
    guint step;
    bool has_written;
    bool has_foreign_bytes;
};

/* What to patch in one process. */
struct cti_task {
    const GArray *modules; /* struct mapped_module */
    bool on;
    bool is_last; /* no call follows, so this one does all the work and not just a slice */
    int memory;   /* the process's /proc/PID/mem */
    struct cti_progress *progress;
    /* A time stamp before which the process was not waiting, or 0 if it does not wait for this task. */
    uint64_t answered_at;

    /*
     * A library may be written to only while its process would wait before unloading it, as control_writer.h
     * explains. That takes the rest. An executable is never unloaded, so its task has an `arena` of -1.
     */
    int arena;
    uint32_t changes; /* the arena's, when the modules were seen to be loaded */
    void (*renew_heartbeat)(void *data);
    void *heartbeat_data;
};

enum cti_outcome {
    CTI_UNCHANGED, /* the sites were right already, or a loss says why they could not be patched */
    CTI_CHANGED,
    CTI_OUTDATED,   /* the process has loaded or unloaded a module meanwhile, so list its modules again */
    CTI_UNFINISHED, /* call again soon, and leave the process without its answer until then */
};

static inline bool cti_is_done(enum cti_outcome outcome)
{
    return outcome == CTI_UNCHANGED || outcome == CTI_CHANGED;
}

struct cti_patches *cti_patches_new(struct loss_counts *loss_counts);
void cti_patches_free(struct cti_patches *patches);

/* Does one slice of the task. A site that cannot be turned on is counted as a loss. */
enum cti_outcome cti_patches_apply(struct cti_patches *patches, const struct cti_task *task);

/* Counts the loss for a process whose memory could not be opened. errno must say why. */
void cti_patches_note_unopened(struct cti_patches *patches);
/*
 * Call when a module has just been patched. Its process began to wait no earlier than the time stamp `since`.
 * If that is so long ago that it may have given up, a loss is counted.
 */
void cti_patches_note_answer(struct cti_patches *patches, uint64_t since);

/* Fails if no module's sites could be turned on, though some should have been. */
bool cti_patches_check(const struct cti_patches *patches, GError **error);
