/*
 * Where a call or a jump in annotated code may lead. A recording of annotated modules has no counts for
 * any other code, so a region's counts are whole only if no such instruction went there.
 * Returns do not matter, since a region ends before the function that began it returns.
 */
#pragma once

#include "analysis/mix/mix.h"

enum departure {
    DEPARTURE_NONE,    /* it returns, or goes to code of the same module that has a twin */
    DEPARTURE_OTHER,   /* to a PLT stub, or other code without a twin */
    DEPARTURE_POINTER, /* through a pointer, so that the code does not tell where */
};

/* `share` is a transfer in that block. `code` is what image_read_code() returned. */
enum departure departure_of(const struct notes *notes, GBytes *code, const struct block *block,
                            const struct share *share);
