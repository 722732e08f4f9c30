/*
 * Turns an address in a process, that of a tick or of a jump's target, into something that lasts: a block of
 * a module, or else a file and a function. It reads the symbols of each file when they are first needed. Only
 * the store's thread uses it.
 */
#pragma once

#include "collect/kernel/ebpf.h"
#include "collect/limits/store_budget.h"
#include "collect/modules/code_map.h"
#include "collect/snapshot/snapshot_output.h"
#include "layout/transfers.h"

/*
 * `has_feed`: the code maps learn of every file that is mapped, however briefly
 * (collect/kernel/mapping_feed.h). An address that is in none of them is then known to be anonymous code.
 */
struct address_resolver *address_resolver_new(bool has_feed, struct loss_counts *loss_counts);
void address_resolver_free(struct address_resolver *resolver);
/* Call before resolving for a process. The symbols that are read from then on are charged to this budget. */
void address_resolver_charge_to(struct address_resolver *resolver, struct process_budget *budget);

/*
 * Completes a count of ticks that the BPF program could not place in a block. The strings that `count` gets
 * last as long as the resolver. `module_count` is the number of module_files that the store knows. Returns
 * false if a later call may do better: no mapping is known at the address, or its module is newer than those.
 */
bool address_resolver_find_tick(const struct snapshot_output *output, uint32_t module_count,
                                struct code_map *map, struct ebpf_count *count);

/*
 * Fills in the transfer's `site`. `return_address` is where in the file the site's call of the runtime
 * returns to. Returns false if no site has such a call.
 */
bool address_resolver_find_site(const struct module_file *file, uint64_t return_address,
                                struct recording_transfer *transfer, bool *is_return);
/*
 * Fills in the transfer's target. `numbers` is snapshot_output.module_numbers. Returns false if the target
 * got only a label such as "[unknown code]", and a later call may do better.
 */
bool address_resolver_find_target(struct address_resolver *resolver, const GArray *numbers,
                                  struct code_map *map, const struct transfer_pair *pair, bool is_return,
                                  struct recording_transfer *transfer);
