/*
 * The annotated processes of a launch, as their messages describe them.
 *
 * A process does not wait for its messages to be read. So by then it may have ended, or started another
 * program, and its PID may be another's. The table therefore goes by the identity of each arena, and takes a
 * PID only as a hint.
 */
#pragma once

#include "collect/launch/inbox.h"
#include "collect/launch/launched_process.h"

/* How far up a chain of parents is followed. */
#define LAUNCH_MAX_ANCESTORS 32

struct launched_table {
    struct launch_context context;
    bool has_uprobes;
    GHashTable *by_identity; /* every struct launched_process that there has been */
    GPtrArray *active;       /* those that are not retired */
    char *first_refusal;     /* for the error message, if nothing at all could be recorded */
};

void launched_table_init(struct launched_table *table, struct session *session, struct gate_page *page);
void launched_table_clear(struct launched_table *table);

/* These take up a LAUNCH_PROCESS and a LAUNCH_MODULE. They return the process to answer, or NULL. */
struct launched_process *launched_table_add_process(struct launched_table *table,
                                                    const struct received_message *received);
struct launched_process *launched_table_add_module(struct launched_table *table,
                                                   const struct received_message *received);

/* Counts a loss with a short `detail`. `reason` is the whole text, with its remedy. */
void launched_table_refuse(struct launched_table *table, const char *loss, const char *detail,
                           const char *reason);
void launched_table_refuse_unreadable(struct launched_table *table, const char *reason);
/* Counts the losses of a process whose modules did not all arrive, or have no code that counts. */
void launched_table_report_uncounted(struct launched_table *table, const struct launched_process *launched);

/* The last active process that had this PID, ended or not, or NULL. */
struct recorded_process *launched_table_find(const struct launched_table *table, pid_t pid);
/* Unless `has_all_messages`, it keeps an ended process whose modules' files may still be in the inbox. */
void launched_table_retire_ended(struct launched_table *table, bool has_all_messages);
/* It also retires the processes that have had to stop for lack of memory. */
void launched_table_renew_allowances(struct launched_table *table);

/* `index` is into `active`. */
static inline struct recorded_process *launched_table_recorded(const struct launched_table *table,
                                                               guint index)
{
    return ((struct launched_process *)table->active->pdata[index])->recorded;
}
