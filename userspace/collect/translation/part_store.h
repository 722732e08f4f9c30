/*
 * Writes the counters of translated modules to the recording, together with the parts (translate/parts.h)
 * that explain them. Only the store's thread uses it.
 */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/translation/translator.h"

struct part_store *part_store_new(struct translator *translator, struct loss_counts *loss_counts);
void part_store_free(struct part_store *store);

/* Like recording_put_sparse_counters(). `module` is the translator's number. */
void part_store_put_counters(struct part_store *store, struct recording_writer *writer, uint32_t set,
                             uint32_t module, GBytes *values);
/* Call before each commit. Stores the parts that have been opened, and returns how many. */
unsigned part_store_finish_round(struct part_store *store, struct recording_writer *writer);
/* Call at a rotation. */
void part_store_begin_file(struct part_store *store);
