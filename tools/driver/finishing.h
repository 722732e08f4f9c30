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
 */
#pragma once

#include "base/error.h"

/* A file that is not an annotated module, such as /dev/null, is left alone. */
bool finishing_write(const char *path, GError **error);
