/*
 * Points the calls in twins at their callees' twins, so that a counting thread does not pass a gate at each
 * call. The counts are the same without this.
 *
 * The pass can do that only for static functions. For any other name, only the linker knows which function it
 * stands for: there are weak symbols, COMDAT groups, --wrap and objcopy. So this follows the calls as linked,
 * and changes one only if it leads straight to a function that has a twin.
 */
#pragma once

#include "elf/image.h"

bool twin_calls_redirect(const struct image *image, const struct notes *notes, GError **error);
