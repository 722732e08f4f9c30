/*
 * Reads around the rows that do not match their checksums. Private to this folder.
 *
 * One damaged row should not cost the whole recording. So its group (see recording/sqlite/checksums.h) is
 * left out, with all rows that belong to those, and a loss tells the reader of a report which process lacks
 * counts.
 */
#pragma once

#include "recording/load_state.h"

/* Whether loader->row is damaged, or belongs to a row that was left out. */
bool load_damage_excludes_row(const struct loader *loader, enum table_id table);
/*
 * Adds a loss for each damaged group of a table, once its sound rows are loaded. Damage to the tables that
 * describe the whole recording fails the loader.
 */
void load_damage_record(struct loader *loader, enum table_id table);
