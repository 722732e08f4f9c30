/*
 * Where the snapshots of all processes go: the recording's writer, and the numbers and totals that they
 * share.
 */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/options/record_options.h"
#include "collect/system/moment.h"
#include "collect/translation/part_store.h"

/* Only the store's thread uses it. */
struct snapshot_output {
    struct recording_writer *writer; /* NULL until the recording is opened */
    struct loss_counts *loss_counts;
    struct address_resolver *resolver;
    struct part_store *parts; /* NULL unless the processes are translated */
    const struct control_request *request;
    GArray *module_numbers;    /* the uint32_t results of snapshot_output_module() */
    GHashTable *without_clock; /* the numbers of the modules with a twin that was not built for intervals */

    /* When the current file began, and the highest numbers that it has given out: */
    struct moment start;
    uint32_t threads;
    uint32_t sets;
    uint32_t transfers;

    /* Of the whole recording: */
    uint64_t entries; /* into regions */
    bool has_losses;
    struct trace_outcome traces;
};

/*
 * Turns a module_file.number into the module's number in the recording. The result is 0 for 0, and for a
 * module that the current file does not hold.
 */
static inline uint32_t snapshot_output_module(const struct snapshot_output *output, uint32_t file_number)
{
    return file_number ? g_array_index(output->module_numbers, uint32_t, file_number - 1) : 0;
}
