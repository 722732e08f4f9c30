#include "translate/server/tick_places.h"

#include <sys/stat.h>

/* An address may have other entries, far back, which do not count. */
static bool is_in_entry(struct twin *twin, uint32_t address, uint64_t from, uint64_t offset)
{
    for (enum twin_entry_kind kind = 0; kind < ENTRY_CROSSING; kind++) {
        const struct twin_entry *entry = twin_get_entry(twin, address, kind);

        if (entry && entry->value >= ESCAPE_REASON_COUNT && twin_entry_start(entry) >= from &&
            twin_entry_start(entry) <= offset)
            return true;
    }
    return false;
}

/* dbmbpf's own code is charged to the instruction before it, unless it is the way into the next. */
static bool find_address(struct twin *twin, uint64_t offset, uint32_t *address)
{
    const struct twin_run *runs = TWIN_ROW(twin, TWIN_RUNS, struct twin_run, 0);
    uint32_t count = twin->tables[TWIN_RUNS]->len, after = 0;

    if (!count || offset < twin->hot.start || offset >= twin_code_next(&twin->hot))
        return false;
    for (uint32_t end = count; after < end;) {
        uint32_t middle = after + (end - after) / 2;

        if (runs[middle].offset <= offset)
            after = middle + 1;
        else
            end = middle;
    }
    const struct twin_run *run = &runs[after ? after - 1 : 0];
    uint32_t distance = after ? (uint32_t)offset - run->offset : 0;

    if (distance >= run->size && after < count &&
        is_in_entry(twin, runs[after].address, after ? run->offset : 0, offset))
        *address = runs[after].address;
    else
        *address = run->address + (run->kind == RUN_COPY && run->size ? MIN(distance, run->size - 1U) : 0);
    return true;
}

/* The address may be in the middle of an instruction. */
static bool find_fragment(struct twin *twin, uint32_t *address, uint32_t *fragment)
{
    for (int i = 0; i < STEP_MAX_BYTES && *address < twin->segment->size; i++, --*address) {
        if (twin_find_block(twin, *address, fragment))
            return true;
    }
    return false;
}

struct served_module *tick_places_find(struct served_modules *served, const struct control_question *question,
                                       struct control_answer *answer)
{
    const struct view *view = served_view_in_file(served, question->device, question->inode);
    struct served_module *module = view ? served_module_at(served, view->twin->shape.module) : NULL;
    uint32_t address = 0, fragment = 0;
    struct stat dispatcher;

    answer->is_translator_code =
        view || (fstat(TRANSLATOR_DISPATCHER, &dispatcher) == 0 && dispatcher.st_dev == question->device &&
                 dispatcher.st_ino == question->inode);
    if (!module || module->is_dispatcher || !find_address(module->twin, question->offset, &address) ||
        !find_fragment(module->twin, &address, &fragment))
        return NULL;
    answer->module = module->twin->shape.module;
    answer->part = parts_place_fragment(module->parts, fragment);
    answer->address = module->segment->file_address + address;
    return module;
}
