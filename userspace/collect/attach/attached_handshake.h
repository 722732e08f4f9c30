/*
 * Arms an attached process, answers it while it counts, and detaches from it.
 *
 * Arming attaches uprobes to the process's modules, which raises their gates' semaphores, and then writes the
 * request and a new epoch. The process's next gate sends it to the runtime, which makes an arena and waits
 * for its first answer (collect/session/answer.h). Each later answer scans the process for modules again.
 */
#pragma once

#include "collect/attach/attached_process.h"

/*
 * For a process that has passed attached_check(). `parent` is the parent's number in the recording, or 0. If
 * it returns false without an error, `is_unfinished` is set and it is to be called again.
 */
bool attached_arm(struct attached_process *attached, uint32_t parent, GError **error);
/* Gives an armed process whatever it may be waiting for. Returns its enum control_failure. */
unsigned attached_answer(struct attached_process *attached, bool has_new_mapping);
/*
 * Stops the counting and retires the process. One that was never armed is let go on, if it is waiting. The
 * process stays locked against other collectors until attached_free().
 */
void attached_detach(struct attached_process *attached);

/*
 * Whether the process is armed, but its gates could not be written yet because it loaded or unloaded a
 * library at each try. Its threads do not count until they are. After a while this counts a loss, and returns
 * false.
 */
bool attached_awaits_gates(struct attached_process *attached);
