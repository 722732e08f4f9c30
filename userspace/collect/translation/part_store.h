/*
 * Writes the counters of translated modules to the recording, together with the parts (translate/parts.h)
 * that explain them. Only the store's thread uses it.
 */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/system/proc.h"
#include "collect/translation/translator.h"

struct part_store *part_store_new(struct translator *translator, struct loss_counts *loss_counts);
void part_store_free(struct part_store *store);

/* Like recording_put_sparse_counters(). `module` is the translator's number. */
void part_store_put_counters(struct part_store *store, struct recording_writer *writer, uint32_t set,
                             uint32_t module, GBytes *values);
/* Turns the translator's modules and counters in a piece's changes into those of the recording. */
void part_store_renumber_changes(struct part_store *store, struct recording_writer *writer,
                                 GByteArray *changes);

struct part_place {
    bool is_translator_code; /* a twin, or the dispatcher */
    uint32_t part;           /* the recording's number; 0 for code that stands for none of the program's */
    uint64_t address;        /* in the module's file, of the instruction that it stands for */
};

/* `offset` is in the mapping's file. */
struct part_place part_store_locate(struct part_store *store, struct recording_writer *writer,
                                    const struct mapping *mapping, uint64_t offset);

/* Call before each commit. Stores the parts that have been opened, and returns how many. */
unsigned part_store_finish_round(struct part_store *store, struct recording_writer *writer);
/* Call at a rotation. */
void part_store_begin_file(struct part_store *store);
