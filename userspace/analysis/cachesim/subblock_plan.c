#include "analysis/cachesim/subblock_plan.h"

static const struct code_location *find_location(struct code_locations *locations,
                                                 const struct subblock *subblock, uint64_t address)
{
    struct code_location wanted = {0};

    if (grouping_has_place(&locations->grouping))
        wanted = (struct code_location){KEY((uintptr_t)subblock->identity, subblock->function),
                                        subblock->identity, subblock->function, address};
    if (locations->grouping.by[BY_LINE]) {
        /* A collector's modules have no source lines, so then each instruction is a location. */
        const struct lines *lines = subblock->module ? subblock->module->lines : NULL;
        struct source_line source = lines ? lines_find(lines, address) : (struct source_line){0};

        wanted.key.words[2] = (uintptr_t)source.file;
        wanted.key.words[3] = lines ? source.line : address;
    }

    struct code_location *location = keyed_list_get(&locations->list, wanted.key);
    *location = wanted;
    return location;
}

/* The part for the instruction at `address`: the last one if its location is the same, or else a new one. */
static struct plan_part *find_part(struct code_locations *locations, GArray *parts,
                                   const struct subblock *subblock, uint64_t address)
{
    struct plan_part part = {.location = find_location(locations, subblock, address)};

    if (!parts->len || g_array_index(parts, struct plan_part, parts->len - 1).location != part.location)
        g_array_append_val(parts, part);
    return &g_array_index(parts, struct plan_part, parts->len - 1);
}

static void add_references(struct code_locations *locations, struct subblock_plan *plan, GArray *parts,
                           const struct subblock *subblock)
{
    for (uint32_t i = 0; i < subblock->reference_count; i++) {
        const struct reference *reference = &subblock->references[i];
        struct plan_part *part = find_part(locations, parts, subblock, reference->fetch->address);

        if (reference->shape == SHAPE_SINGLE) {
            part->counts[COUNT_LOADS] += reference->reads;
            part->counts[COUNT_STORES] += reference->writes;
        }
        plan->part_indexes[i] = parts->len - 1;
    }
}

struct subblock_plan *subblock_plan_new(struct code_locations *locations, const struct subblock *subblock,
                                        unsigned line_shift)
{
    uint64_t first = subblock->address >> line_shift;
    uint32_t lines =
        subblock->fetch_count ? ((subblock->address + subblock->size - 1) >> line_shift) - first + 1 : 0;
    struct subblock_plan *plan =
        g_malloc0(sizeof *plan + subblock->reference_count * sizeof(struct data_access));
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct plan_part));

    plan->end = plan->accesses + subblock->reference_count;
    plan->is_usual = subblock->is_plain && lines && lines <= USUAL_LINES;
    plan->more_lines = plan->is_usual ? NULL : g_new(struct code_line, lines);
    plan->line_count = lines;
    plan->part_indexes = g_new0(uint32_t, subblock->reference_count + lines);
    for (uint32_t i = 0, line = 0; i < subblock->fetch_count; i++) {
        const struct fetch *fetch = &subblock->fetches[i];

        find_part(locations, parts, subblock, fetch->address)->counts[COUNT_INSTRUCTIONS] +=
            fetch->kind != METRIC_NOP;
        for (; line < lines && first + line <= (fetch->address + fetch->length - 1) >> line_shift; line++)
            plan->part_indexes[subblock->reference_count + line] = parts->len - 1;
    }
    add_references(locations, plan, parts, subblock);
    plan->part_count = parts->len;
    plan->parts = (struct plan_part *)g_array_free(parts, FALSE);
    return plan;
}

void subblock_plan_free(struct subblock_plan *plan)
{
    if (!plan)
        return;
    g_free(plan->more_lines);
    g_free(plan->parts);
    g_free(plan->part_indexes);
    g_free(plan);
}
