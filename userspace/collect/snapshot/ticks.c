#include "collect/snapshot/ticks.h"

void ticks_add(struct ledger *ledger, uint32_t process, uint32_t set, const struct ebpf_count *count)
{
    static const enum tick_place places[] = {
        [EBPF_TICK_OTHER] = TICK_OTHER,  [EBPF_TICK_TWIN] = TICK_TWIN,     [EBPF_TICK_DORMANT] = TICK_DORMANT,
        [EBPF_TICK_OVERHEAD] = TICK_OWN, [EBPF_TICK_KERNEL] = TICK_KERNEL, [EBPF_TICK_NO_TWIN] = TICK_DORMANT,
    };
    struct recording_ticks ticks = {
        .process = process,
        .set = set,
        .event = count->key.event,
        .file = count->file,
        .function = count->function,
        .address = count->function_address,
        .place = places[count->key.kind],
        .count = count->count,
    };

    if (ticks.place != TICK_OWN)
        ticks.module = ledger_module(ledger, count->key.table);
    if (ticks.module && ticks.place != TICK_OTHER)
        ticks.block = count->key.index;
    else if (ticks.place == TICK_TWIN || ticks.place == TICK_DORMANT)
        ticks.place = TICK_OTHER;
    recording_add_ticks(ledger->writer, &ticks);
}
