/*
 * Lets the twins in a linked file call each other directly, and not through their callees' gates.
 *
 * Only the linker knows which function a name stands for: there are weak symbols, COMDAT groups, --wrap and
 * objcopy. So this follows the calls as linked, and changes one only if it leads straight to a function that
 * has a twin. The file works the same with any part of that left undone.
 */
#pragma once

#include "base/error.h"

/* A file that is not an annotated module, such as /dev/null, is left alone. */
bool shortcuts_write(const char *path, GError **error);
