/*
 * The arena of an attached process.
 *
 * A launched process sends its arena and its modules' files to the collector. An attached one sends nothing.
 * The collector opens the arena through /proc/PID/map_files, and matches the entries in its table of modules
 * with the files that it finds mapped. The arena that it finds may be left from an earlier recording, or be
 * the parent's.
 */
#pragma once

#include "collect/arena/arena_file.h"
#include "collect/attach/attached_process.h"

/*
 * Before arming: opens the arena that an earlier recording left at `address`, and empties it. `arena` gets
 * the descriptor, or -1 if the process has no arena of its own.
 */
bool attached_arena_clear_old(struct attached_process *attached, uint64_t address, int *arena,
                              GError **error);
/* After arming: opens the arena at `address`, unless the right one is open. A failure sets `why_no_arena`. */
void attached_arena_find(struct attached_process *attached, uint64_t address);
/*
 * Notes the file of each module in the arena's table. `gates->unlisted` comes with all modules of the last
 * scan, and those that the table shows as loaded are moved to `gates->listed`.
 */
void attached_arena_sort_modules(struct attached_process *attached, const struct arena_header *header,
                                 struct gate_list *gates);
