/*
 * Writes into a linked file's twins what only the link can tell. The counts are the same with any part of
 * that left undone.
 *
 * Twins get to call each other directly, and not through their callees' gates. Only the linker knows which
 * function a name stands for: there are weak symbols, COMDAT groups, --wrap and objcopy. So this follows the
 * calls as linked, and changes one only if it leads straight to a function that has a twin.
 *
 * The clock is told how many instructions inline assembly and thread-local accesses came to
 * (NOTE_SITE_CHARGE).
 *
 * Last, the anchor gets the hashes that tell this build from all others (struct module_anchor).
 */
#pragma once

#include "base/error.h"

/*
 * Takes a regular file. One that has no notes, or is finished already, is left alone. `has_functions` is set
 * to whether it has any that dbmbpf compiled.
 */
bool finishing_write(const char *path, bool *has_functions, GError **error);
