/*
 * Looks after all descendants of a launched command. It has three sources:
 *
 *     launched_table.h      the annotated processes that send messages, which are the ones recorded
 *     silent_processes.h    with privileges: all descendants, and the annotated ones that send nothing
 *     descendant_scan.h     without privileges: whether any descendant is still running
 */
#pragma once

#include "collect/launch/exec_tracer.h"
#include "collect/launch/launch_sockets.h"
#include "collect/session/session_state.h"

struct process_tree *process_tree_new(struct session *session, struct gate_page *page,
                                      const struct launch_sockets *sockets, struct exec_tracer *exec_tracer);
void process_tree_free(struct process_tree *tree);

/*
 * Reads the waiting messages, answers processes and retires those that have ended. False if more messages
 * wait.
 */
bool process_tree_update(struct process_tree *tree, bool polled);
/* Counts the loss for processes that a seccomp filter kept from sending messages. */
void process_tree_refuse_filtered(struct process_tree *tree, unsigned count);
/* These three are about running descendants, as of the last update. The last two include plain programs. */
unsigned process_tree_count_annotated(const struct process_tree *tree);
unsigned process_tree_count_descendants(struct process_tree *tree);
bool process_tree_has_descendants(struct process_tree *tree);
/* With --cti, ends the counting and turns the sites off. Call before the gate is lowered. */
void process_tree_remove_patches(struct process_tree *tree);
/* Call after the last update. Counts the remaining losses, and fails if no process could be recorded. */
bool process_tree_close(struct process_tree *tree, GError **error);
