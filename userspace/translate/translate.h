/* Extends a twin on a program's request. */
#pragma once

#include "translate/twin.h"

/*
 * Sees to it that the twin has an entry of this kind for the address, if only one that says why there can be
 * none, unless it is or becomes full. The address must be in the module.
 */
void translate(struct twin *twin, uint32_t address, enum twin_entry_kind kind);
