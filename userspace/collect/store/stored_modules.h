/*
 * Copies each module's notes, code and lines into the recording, once workers have read them. A module is
 * first *asked for*, which starts the reading, and is written by a later call when that is over.
 *
 * Each file of a rotated recording must stand alone, but gets only the modules that are still in use.
 */
#pragma once

#include "collect/modules/module_file.h"
#include "collect/snapshot/process_state.h"
#include "collect/snapshot/snapshot_output.h"

struct stored_modules {
    struct snapshot_output *output;
    bool has_ticks;
    GHashTable *pending;          /* the module_files that are asked for, but not written yet */
    GHashTable *in_earlier_files; /* the module_files that only earlier files hold */
    GHashTable *written;          /* the recording's numbers of the modules that the current file holds */
    unsigned count;               /* of the modules stored so far, in all files */
    bool has_twins;
    GError *first_unreadable;
};

struct stored_modules stored_modules_start(struct snapshot_output *output, bool has_ticks);
void stored_modules_clear(struct stored_modules *stored);

/* `files` has every module_file so far. Asks for those that are new. */
void stored_modules_add(struct stored_modules *stored, const GPtrArray *files);
/* Asks for this module again if only earlier files hold it. `file` may be NULL. */
void stored_modules_need(struct stored_modules *stored, const struct module_file *file);
/* The same for all modules of an array of struct process_state. */
void stored_modules_need_all(struct stored_modules *stored, const GArray *processes);
/*
 * Writes the modules that were asked for and have been read. `patience_ns` is as for module_reading_await().
 */
void stored_modules_write(struct stored_modules *stored, uint64_t patience_ns);

/* Whether the process has a module that is still being read. */
bool stored_modules_are_pending(const struct stored_modules *stored, const struct process_state *process);
/* Call when a rotation has opened the next file. */
void stored_modules_begin_file(struct stored_modules *stored, const GPtrArray *files);
