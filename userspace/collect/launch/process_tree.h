/* The annotated descendants of a launched command, known from their messages. */
#pragma once

#include "collect/launch/launch_sockets.h"
#include "collect/session/session_state.h"

struct process_tree *process_tree_new(struct session *session, struct gate_page *page,
                                      const struct launch_sockets *sockets);
void process_tree_free(struct process_tree *tree);

/* Takes up the waiting messages and retires the processes that have ended. False if more are waiting. */
bool process_tree_update(struct process_tree *tree, bool polled);
/* For processes that dared not send any. */
void process_tree_refuse_filtered(struct process_tree *tree, unsigned count);
/* The descendants that are running, as of the last update. The last two also know of those without notes. */
unsigned process_tree_count_annotated(const struct process_tree *tree);
unsigned process_tree_count_descendants(struct process_tree *tree);
bool process_tree_has_descendants(struct process_tree *tree);
/* With --cti, ends the counting and switches the sites off. Call before the gate is lowered. */
void process_tree_remove_patches(struct process_tree *tree);
/* After the last update. Fails if no process could be recorded. */
bool process_tree_close(struct process_tree *tree, GError **error);
