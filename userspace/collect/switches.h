/*
 * Switches the indirect sites of a process's twins on and off, for `record --cti` (layout/transfers.h).
 *
 * They go on from first to last, and off from last to first. So two bytes of the process tell whether a
 * module needs any work, whoever began it: a collector that was killed, or the parent of a fork.
 */
#pragma once

#include "collect/module_file.h"
#include "collect/tally.h"

/* A library may be written to only while its process would wait to unload it: see collect/switchboard.h. */
struct switch_access {
    int memory;
    int arena;        /* -1 for the executable, which stays; the rest is then not used */
    uint32_t changes; /* the arena's, when the library was seen to be loaded */
    void (*stay_present)(void *data);
    void *data;
};

enum switch_outcome {
    SWITCHES_LEFT, /* as they were: they were right, or that is in the tally */
    SWITCHES_CHANGED,
    SWITCHES_OVERTAKEN, /* there have been more changes, so look again */
};

struct switches *switches_new(struct tally *tally);
void switches_free(struct switches *switches);

enum switch_outcome switches_set(struct switches *switches, const struct switch_access *access,
                                 const struct placement *placement, bool on);
/* Likewise for several struct placement. */
enum switch_outcome switches_set_all(struct switches *switches, const struct switch_access *access,
                                     const GArray *placements, bool on);

/* For a process whose memory could not be opened. Goes by errno. */
void switches_note_closed(struct switches *switches);
/*
 * For a module that has just been switched on, or can be no more. Its process cannot have been waiting since
 * before the time stamp `since`.
 */
void switches_note_answer(struct switches *switches, uint64_t since);

/* Fails if no module could be switched on, though some should have been. */
bool switches_check(const struct switches *switches, GError **error);
