/*
 * Reads modules in the background, so that a large or damaged one holds up only the processes that use it.
 * Each part of a module is read when it is first asked for.
 *
 * The work is charged to the process that brought the module. That has a queue of its own, and a budget.
 */
#pragma once

#include "collect/modules/module_jobs.h"

#define MODULE_WAIT_FOR_GOOD UINT64_MAX

enum module_part {
    MODULE_FACTS,
    MODULE_CONTENTS,
    MODULE_SITES, /* a twin_map without targets, which a process is waiting for */
    MODULE_TWINS,
    MODULE_PARTS
};

struct module_reader *module_reader_new(void);
/* Stops what is still being read, and frees every reading. */
void module_reader_free(struct module_reader *reader);

/*
 * These three are for the main thread. The first comes before a file is opened, for the process that `payer`
 * stands for. It and the last fail with DBMBPF_ERROR_LIMIT if that process is past its budget.
 */
struct module_account *module_reader_admit(struct module_reader *reader, const char *payer, const char *label,
                                           GError **error);
void module_account_charge_opening(struct module_account *account, uint64_t time_ns);
/* `image` and `debug` must outlast the reader. */
struct module_reading *module_reader_add(struct module_reader *reader, struct module_account *account,
                                         const struct image *image, struct debug_files debug, GError **error);

/* Starts on the part if need be, and waits until `patience_ns` after that start. True if the reading is over.
 */
bool module_reading_await(struct module_reading *reading, enum module_part part, uint64_t patience_ns);

/* These give NULL if the part is not read yet, and also an error if it cannot be. */
const struct module_facts *module_reading_facts(struct module_reading *reading, GError **error);
const struct twin_map *module_reading_twins(struct module_reading *reading, enum module_part part,
                                            GError **error);
/* They are large, so the caller frees them, and they are read anew if they are asked for again. */
struct module_contents *module_reading_take_contents(struct module_reading *reading, GError **error);
