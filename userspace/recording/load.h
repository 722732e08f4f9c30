/* Turns the rows of a recording's tables into its objects. Private to this folder. */
#pragma once

#include "recording/reader.h"

/* Fills in an empty recording from its path. After a failure it is only fit to be freed. */
bool recording_load(struct recording *recording, GError **error);
