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

#include "collect/limits/loss_counts.h"
#include "collect/modules/module_file.h"

/* One process's. All zeros at first. */
struct switch_progress {
    uint64_t spent_ns[2]; /* on switching off, and on, since it last had its answer */
    uint64_t waits_since; /* a time stamp, while it waits for several slices; UINT64_MAX once that is in the
                             tally */
    struct mapped_module
        unfinished; /* `file` is NULL unless a slice ended within a module. The rest is about that. */
    uint32_t changes;
    bool on;
    guint step;
    bool has_written;
    bool has_foreign_bytes;
};

/* A library may be written to only while its process would wait to unload it: see
 * collect/control/control_writer.h. */
struct switch_access {
    int memory;
    int arena;        /* -1 for the executable, which stays; the rest is then not used */
    uint32_t changes; /* the arena's, when the library was seen to be loaded */
    void (*renew_heartbeat)(void *data);
    void *data;
    struct switch_progress *progress;
    uint64_t
        answered_at; /* the time stamp before which it was not waiting, or 0 if it does not wait for this */
    bool is_last;    /* there is no later call, so this one is not sliced */
};

/* The first two are final. */
enum switch_outcome {
    SWITCHES_LEFT, /* as they were: they were right, or that is in the tally */
    SWITCHES_CHANGED,
    SWITCHES_OVERTAKEN,  /* there have been more changes, so look again */
    SWITCHES_UNFINISHED, /* call again soon, and leave the process without its answer until then */
};

struct cti_patches *cti_patches_new(struct loss_counts *loss_counts);
void cti_patches_free(struct cti_patches *cti_patches);

/* Of several struct mapped_module. */
enum switch_outcome cti_patches_set(struct cti_patches *cti_patches, const struct switch_access *access,
                                    const GArray *placements, bool on);

/* For a process whose memory could not be opened. Goes by errno. */
void cti_patches_note_closed(struct cti_patches *cti_patches);
/*
 * For a module that has just been switched on, or can be no more. Its process cannot have been waiting since
 * before the time stamp `since`.
 */
void cti_patches_note_answer(struct cti_patches *cti_patches, uint64_t since);

/* Fails if no module could be switched on, though some should have been. */
bool cti_patches_check(const struct cti_patches *cti_patches, GError **error);
