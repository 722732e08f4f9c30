/*
 * Switches the indirect sites of a process's twins on and off, for `record --cti` (layout/transfers.h).
 *
 * They go on from first to last, and off from last to first. So two bytes of the process tell whether a
 * module needs any work, whoever began it: a collector that was killed, or the parent of a fork.
 *
 * Each takes two system calls, on the thread that answers all processes. So the work is done in slices,
 * between which the others get their answers, and it has a limit for each answer.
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

/* Of several struct mapped_module. */
enum cti_outcome cti_patches_apply(struct cti_patches *patches, const struct cti_task *task);

/* For a process whose memory could not be opened. Goes by errno. */
void cti_patches_note_unopened(struct cti_patches *patches);
/*
 * For a module that has just been switched on, or can be no more. Its process cannot have been waiting since
 * before the time stamp `since`.
 */
void cti_patches_note_answer(struct cti_patches *patches, uint64_t since);

/* Fails if no module could be switched on, though some should have been. */
bool cti_patches_check(const struct cti_patches *patches, GError **error);
