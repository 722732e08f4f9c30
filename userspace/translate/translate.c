#include "translate/translate.h"

#include "translate/counter_plan.h"
#include "translate/fragment.h"

static bool is_usable(const struct twin_entry *entry)
{
    return entry && entry->value >= ESCAPE_REASON_COUNT;
}

/* Redirects the jumps and calls that have been going to a stand-in for this entry. */
static void settle_links(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    const struct twin_entry *entry = twin_get_entry(twin, address, kind);

    for (const struct twin_link *link = twin_get_link(twin, address, kind); link && is_usable(entry);
         link = link->next ? TWIN_ROW(twin, TWIN_LINKS, struct twin_link, link->next - 1) : NULL) {
        struct jump_site site = {link->site_end, false};
        uint32_t field = twin_target_field(site);

        twin_set_target(&twin->hot, site, twin_entry_start(entry));
        g_array_append_val(twin->tables[TWIN_PATCHES], field);
    }
}

/* The offset at which a fragment is about to run the instruction at this address. */
static uint32_t find_offset(const struct twin *twin, uint32_t number, uint32_t address)
{
    const struct twin_run *run =
        TWIN_ROW(twin, TWIN_RUNS, struct twin_run,
                 TWIN_ROW(twin, TWIN_FRAGMENTS, struct twin_fragment, number)->first_run);

    while (address - run->address >= (run->kind == RUN_COPY ? run->size : 1U))
        run++;
    return run->offset + (address - run->address);
}

/* Writes the code for an entry that then jumps to `offset`, after counting if `counter` says so. */
static void add_side_entry(struct twin *twin, uint32_t address, enum twin_entry_kind kind, uint32_t counter,
                           uint32_t offset)
{
    struct twin_code *code = &twin->hot;

    twin_note_owner(code, address);
    twin_put_entry(code, kind, address);
    twin_add_entry(twin, address, kind, twin_code_next(code));
    if (counter != TWIN_NO_COUNTER)
        twin_put_counter(code, counter,
                         (struct counter_room){twin_ignores_flags(twin, address), STEP_NO_REGISTER});
    twin_set_target(code, twin_put_jump(code, false, false), offset);
    settle_links(twin, address, kind);
}

/* A crossing may have several entries, which share its counters. */
static void add_crossing(struct twin *twin, uint32_t fragment, uint32_t address, enum twin_entry_kind kind)
{
    const struct twin_entry *leaving = twin_get_entry(twin, address, ENTRY_LEAVING);
    struct twin_crossing crossing = {fragment, address, leaving ? leaving->value - 1 : twin->counter_count};

    if (!leaving) {
        twin->counter_count += 2;
        g_array_append_val(twin->tables[TWIN_CROSSINGS], crossing);
        twin_add_entry(twin, address, ENTRY_LEAVING, crossing.counter + 1);
    }
    add_side_entry(twin, address, kind, crossing.counter, find_offset(twin, fragment, address));
}

/* False if the address is in no fragment. */
static bool enter_known_code(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    uint32_t fragment = 0;
    const struct twin_block *block = twin_find_block(twin, address, &fragment);
    const struct twin_entry *first = NULL;

    if (!block)
        return false;
    /* A block with an arrival has an entry from the start, which is the lowest in the code. */
    for (enum twin_entry_kind other = 0; other < ENTRY_CROSSING; other++) {
        const struct twin_entry *entry = twin_get_entry(twin, address, other);

        if (is_usable(entry) && (!first || entry->value < first->value))
            first = entry;
    }
    if (kind == ENTRY_CROSSING || block->start != address || block->arrival == ARRIVES_NEVER || !first) {
        add_crossing(twin, fragment, address, kind);
    } else if (kind == ENTRY_DIRECT) {
        twin_add_entry(twin, address, kind, first->value);
        settle_links(twin, address, kind);
    } else {
        add_side_entry(twin, address, kind, TWIN_NO_COUNTER, first->value);
    }
    return true;
}

/* Code that has not run yet is not translated, so most calls go to a stand-in at first, and many for good. */
static void link_exit(struct twin *twin, const struct fragment_exit *exit)
{
    bool is_in_module = exit->address >= 0 && exit->address < twin->segment->size;
    uint32_t address = (uint32_t)exit->address;

    if (is_in_module &&
        (twin_get_entry(twin, address, exit->kind) || enter_known_code(twin, address, exit->kind)) &&
        is_usable(twin_get_entry(twin, address, exit->kind))) {
        twin_set_target(&twin->hot, exit->site, twin_entry_start(twin_get_entry(twin, address, exit->kind)));
        return;
    }
    const struct twin_link *earlier = is_in_module ? twin_get_link(twin, address, exit->kind) : NULL;
    struct twin_link link = {address, exit->kind, exit->site.end,
                             earlier ? earlier->stand_in : twin_code_next(&twin->cold), 0};

    if (!earlier)
        twin_put_stand_in(&twin->cold, exit->kind, exit->address);
    twin_set_target(&twin->hot, exit->site, link.stand_in);
    if (is_in_module)
        twin_add_link(twin, link);
}

static void add_fragment(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    g_auto(Graph) graph = graph_find(twin, address, kind);
    g_autoptr(GArray) exits = g_array_new(FALSE, FALSE, sizeof(struct fragment_exit));

    counter_plan_make(twin, &graph);
    fragment_write(twin, &graph, exits);
    for (guint i = 0; i < graph.blocks->len; i++) {
        const struct graph_block *block = graph_block(&graph, i);

        if (block->entry == ENTRY_DIRECT || block->entry == ENTRY_CALL)
            settle_links(twin, block->stored.start, block->entry);
    }
    for (guint i = 0; i < exits->len; i++)
        link_exit(twin, &g_array_index(exits, struct fragment_exit, i));
}

void translate(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    struct step step;

    if (twin->is_full || twin_get_entry(twin, address, kind))
        return;
    enum escape_reason reason = twin_decode(twin, address, &step);

    if (reason) {
        g_debug("the instruction at %#" G_GINT64_MODIFIER "x in module %u cannot be translated",
                twin->segment->file_address + address, twin->shape.module);
        twin_add_entry(twin, address, kind, reason);
    } else if (!enter_known_code(twin, address, kind)) {
        add_fragment(twin, address, kind == ENTRY_CROSSING ? ENTRY_DIRECT : kind);
        if (kind == ENTRY_CROSSING)
            enter_known_code(twin, address, kind);
    }
    twin_check_room(twin);
}
