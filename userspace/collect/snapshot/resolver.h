/* Finds the block, or else the file and function, at an address: that of a tick, or where a jump went. */
#pragma once

#include "collect/kernel/ebpf.h"
#include "collect/limits/budget.h"
#include "collect/modules/code_map.h"
#include "layout/transfers.h"

/* `has_feed`: the maps of code get every file that is mapped, for however short a time. */
struct resolver *resolver_new(bool has_feed, struct loss_counts *loss_counts);
void resolver_free(struct resolver *resolver);
/* Call before anything is resolved for a process: the symbols that are read from then on are charged to it.
 */
void resolver_charge(struct resolver *resolver, struct process_budget *budget);

/* `module_count`: those that are in the recording so far. The strings that `count` gets last as long as the
 * resolver. False if it knows no mapping there, or if the module is past `module_count`. */
bool resolver_resolve(struct resolver *resolver, uint32_t module_count, struct code_map *map,
                      struct ebpf_count *count);

/* Fills in `site` from where its call of the runtime returns to in the file. False if there is none such. */
bool resolver_find_site(const struct module_file *file, uint64_t caller, struct recording_transfer *transfer,
                        bool *is_return);
/*
 * Fills in the target. `numbers` has the recording's uint32_t for each module_file so far. False if it got
 * only a label, and a later call may do better.
 */
bool resolver_find_target(struct resolver *resolver, const GArray *numbers, struct code_map *map,
                          const struct transfer_pair *pair, bool is_return,
                          struct recording_transfer *transfer);
