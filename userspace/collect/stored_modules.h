/* Copies the modules into the recording. A later file of a rotated one gets only those that it needs. */
#pragma once

#include "collect/snapshot.h"

struct stored_modules {
    struct ledger *ledger;
    GHashTable *left_behind; /* the numbers of the module_files that only earlier files hold */
    unsigned count;          /* of those stored so far, in any file */
    bool has_twins;
    GError *first_unreadable;
};

struct stored_modules stored_modules_start(struct ledger *ledger);
void stored_modules_clear(struct stored_modules *stored);

/* `files`: every module_file so far. Stores those that are new. */
void stored_modules_add(struct stored_modules *stored, const GPtrArray *files);
/* Stores the one with this number, if it was left behind. */
void stored_modules_need(struct stored_modules *stored, const GPtrArray *files, uint32_t number);
/* Likewise, those of some struct sighting. */
void stored_modules_need_all(struct stored_modules *stored, const GPtrArray *files, const GArray *processes);
/* At the start of a new file. */
void stored_modules_leave_behind(struct stored_modules *stored);
