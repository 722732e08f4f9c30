/*
 * Every write to the data of an attached process. The pacer's thread comes here too.
 *
 * A library's gate must not be written once it can be unmapped, since anything may take its place. A process
 * that unloads one first raises its arena's `changes`, and waits for the answer as long as the collector is
 * present. So each round of writes renews the presence, and then checks that `changes` is as it was when the
 * gates were listed; and the answer is given under the same lock.
 */
#pragma once

#include "collect/control/process_memory.h"

/* The gates of a process, as its arena had them at one value of `changes`. */
struct gate_list {
    int arena; /* -1 if there is none yet. It must stay open until the line is removed. */
    uint32_t changes;
    GArray *listed;   /* the struct mapped_module that the arena's table shows as loaded */
    GArray *unlisted; /* those that it will show once the request is taken up; they are written just once */
};

struct control_writer *control_writer_new(const struct control_request *request);
void control_writer_free(struct control_writer *writer);

/* Forgets why the process could not be armed for an earlier recording. */
void control_writer_clear_failure(const struct process_memory *memory);
/* Writes the request. `epoch` is that of the control_process. */
struct control_connection *control_writer_connect(struct control_writer *writer,
                                                  const struct process_memory *memory, uint32_t epoch,
                                                  bool keeps_arena, GError **error);
/*
 * Writes a new epoch and acknowledges the changes. `is_last` withdraws the request first. False, with
 * nothing done, if there have been more changes since.
 */
bool control_writer_update(struct control_writer *writer, struct control_connection *connection,
                           const struct gate_list *gates, bool is_last);
/* Ends the counting ahead of the last update. The process still waits to unload a library. */
bool control_writer_withdraw(struct control_writer *writer, struct control_connection *connection,
                             const struct gate_list *gates);
void control_writer_remove(struct control_writer *writer, struct control_connection *connection);

void control_writer_renew_heartbeat(struct control_writer *writer);
/* The same for one struct control_connection. */
void control_connection_renew_heartbeat(void *data);
/* For the pacer. `data` is the switchboard. */
void control_writer_set_burst(void *data, uint32_t burst);

/* Lets a process go on that is waiting for a request, or has inherited this one, and will not be recorded. */
void control_writer_turn_away(const struct control_writer *writer, const struct process_memory *memory);
