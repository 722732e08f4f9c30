/*
 * Gives a small recording its SQL views as soon as `record` or `merge` has finished it.
 *
 * The views come from the recorded programs' notes and code, which root must not decode, so a worker makes
 * them. The file may be in a folder where another user could swap it, so it is never opened by name again.
 * SQLite cannot work on a descriptor, though. So the worker adds the views to a copy in memory, and the pages
 * that changed are written back through the descriptor.
 */
#pragma once

/*
 * Blocks the signals that would end the command, so that from now on they only cancel the views. Returns a
 * signalfd for automatic_views_add().
 */
int automatic_views_block_signals(void);

/*
 * `file` is the recording, open for reading and writing, or -1. SIGXFSZ must be blocked or ignored. A failure
 * is only mentioned to the user, since the recording is complete without the views.
 */
void automatic_views_add(int signals, int file, const char *name);
