/*
 * Copies the modules into the recording, each once workers have read it. A later file of a rotated recording
 * gets only those that it needs.
 */
#pragma once

#include "collect/snapshot/snapshot.h"

struct stored_modules {
    struct ledger *ledger;
    bool has_ticks;
    GHashTable *pending;     /* the module_files that are being read, like the next */
    GHashTable *left_behind; /* those that only earlier files hold */
    GHashTable *written;     /* the numbers of those whose contents the current file holds */
    unsigned count;          /* of those stored so far, in any file */
    bool has_twins;
    GError *first_unreadable;
};

struct stored_modules stored_modules_start(struct ledger *ledger, bool has_ticks);
void stored_modules_clear(struct stored_modules *stored);

/* `files`: every module_file so far. Asks for those that are new. */
void stored_modules_add(struct stored_modules *stored, const GPtrArray *files);
/* Asks for this one, which may be NULL, if it was left behind. */
void stored_modules_need(struct stored_modules *stored, const struct module_file *file);
/* Likewise, for those of some struct process_state. */
void stored_modules_need_all(struct stored_modules *stored, const GArray *processes);
/* Stores those that were asked for and have been read. `patience_ns` is as for module_reading_await(). */
void stored_modules_collect(struct stored_modules *stored, uint64_t patience_ns);

bool stored_modules_is_pending(const struct stored_modules *stored, const struct module_file *file);
/* Whether the process has a module that is still being read. */
bool stored_modules_hold_up(const struct stored_modules *stored, const struct process_state *process);
/* At the start of a new file. */
void stored_modules_leave_behind(struct stored_modules *stored, const GPtrArray *files);
