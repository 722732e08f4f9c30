/*
 * Runs the slow jobs of module_jobs.h in the background, so that a large or damaged module holds up only the
 * processes that use it. Each part of a module is read when it is first asked for.
 *
 * The work is charged to the *account* of the process that first brought the module. An account has its own
 * queue of jobs and its own limits, so a process with many modules cannot use up the workers.
 */
#pragma once

#include "collect/modules/module_jobs.h"

#define MODULE_WAIT_FOR_GOOD UINT64_MAX

enum module_part {
    MODULE_FACTS,    /* struct module_facts */
    MODULE_CONTENTS, /* struct module_contents */
    MODULE_SITES,    /* a struct twin_map with only the sites; it is urgent, since a process waits for it */
    MODULE_TWINS,    /* a whole struct twin_map */
    MODULE_PARTS
};

struct module_reader *module_reader_new(void);
/* Stops what is still being read, and frees every reading. */
void module_reader_free(struct module_reader *reader);

/*
 * To add a module, the main thread calls these three in order, and opens the file after the first.
 * `account_key` is any string that identifies the process. The first and the last fail with
 * DBMBPF_ERROR_LIMIT if the account is past its limits.
 */
struct module_account *module_reader_admit(struct module_reader *reader, const char *account_key,
                                           const char *label, GError **error);
void module_account_charge_opening(struct module_account *account, uint64_t time_ns);
/* `image` and `debug` must outlast the reader. */
struct module_reading *module_reader_add(struct module_reader *reader, struct module_account *account,
                                         const struct image *image, struct debug_files debug, GError **error);

/*
 * Starts reading the part unless that has begun, and waits until `patience_ns` after the start. Returns
 * whether the reading is over, be it with a result or with an error. Any thread may call this and the
 * functions below.
 */
bool module_reading_await(struct module_reading *reading, enum module_part part, uint64_t patience_ns);

/* These return NULL while the part is not read yet. They also set the error if reading it has failed. */
const struct module_facts *module_reading_facts(struct module_reading *reading, GError **error);
const struct twin_map *module_reading_twins(struct module_reading *reading, enum module_part part,
                                            GError **error);
/*
 * Contents are large, so the reader does not keep them: the caller frees them, and a later wait reads them
 * anew.
 */
struct module_contents *module_reading_take_contents(struct module_reading *reading, GError **error);
