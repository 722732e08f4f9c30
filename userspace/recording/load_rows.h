/* Turns each kind of stored row into the objects of recording/recording.h. Private to this folder. */
#pragma once

#include "recording/load_state.h"

/* Takes loader->row, and checks all that it refers to. */
typedef void row_loader(struct loader *loader);

/* NULL for the tables that have readers of their own. */
extern row_loader *const row_loaders[TABLE_COUNT];
