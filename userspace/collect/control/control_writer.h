/*
 * Makes every write to the data of an attached process: its request, its heartbeat and its gates' epochs.
 *
 * The hard part is that each library has its own gate, and the process may unload the library at any time. A
 * write to a gate that has been unmapped would corrupt whatever has taken its place. So a process that is
 * about to unload a library first raises its arena's `changes`, and waits for the answer until the heartbeat
 * expires. Before it writes any gate, the writer therefore renews the heartbeat, and then checks that
 * `changes` is what it was when the gates were listed. If so, the libraries will stay for a second or more.
 *
 * The burst timer's thread writes gates too. One lock covers both those writes and the answer that lets a
 * library go.
 */
#pragma once

#include "collect/control/process_memory.h"

/* The gates of a process, as its arena had them at one value of `changes`. */
struct gate_list {
    int arena; /* -1 if there is none yet. It must stay open until the connection is removed. */
    uint32_t changes;
    GArray *listed; /* the struct mapped_module that the arena's table shows as loaded */
    /*
     * Those that the table will show once the process takes up the request. Their gates are written just
     * once.
     */
    GArray *unlisted;
};

struct control_writer *control_writer_new(const struct control_request *request);
void control_writer_free(struct control_writer *writer);

/* Forgets why the process could not be armed for an earlier recording. */
void control_writer_clear_failure(const struct process_memory *memory);
/* Writes the request, which no thread sees until an update. `epoch` is that of the struct control_process. */
struct control_connection *control_writer_connect(struct control_writer *writer,
                                                  const struct process_memory *memory, uint32_t epoch,
                                                  bool keeps_arena, GError **error);
/*
 * Writes a new epoch to the gates, and acknowledges the changes. `is_last` also withdraws the request and
 * ends the heartbeat. False, with no gate written, if the process has made more changes since.
 */
bool control_writer_update(struct control_writer *writer, struct control_connection *connection,
                           const struct gate_list *gates, bool is_last);
/*
 * Ends the counting ahead of the last update, but leaves the process waiting before it unloads a library. It
 * fails as an update does.
 */
bool control_writer_withdraw(struct control_writer *writer, struct control_connection *connection,
                             const struct gate_list *gates);
void control_writer_remove(struct control_writer *writer, struct control_connection *connection);

/* Moves the heartbeat on in every connected process. */
void control_writer_renew_heartbeat(struct control_writer *writer);
/* The same in one process. `data` is its struct control_connection. */
void control_connection_renew_heartbeat(void *data);
/* For burst_timer_new(). `data` is the writer. */
void control_writer_set_burst(void *data, uint32_t burst);

/*
 * For a process that will not be recorded. Ends its wait for a request, and withdraws one that it inherited.
 */
void control_writer_turn_away(const struct control_writer *writer, const struct process_memory *memory);
