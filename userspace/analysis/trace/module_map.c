#include "analysis/trace/module_map.h"

#include "base/number.h"

#define ADDRESS_MASK ((1ULL << TRACE_MODULE_SHIFT) - 1)

struct module_build {
    char *id;
    const struct module *module;
    GArray *by_twin; /* the functions that have a third body, in the order of their twins' addresses */
    GPtrArray *decode_plans; /* by function; NULL until needed */
};

struct module_load {
    uint64_t time;
    uint64_t bias;
    struct module_build *build;
    uint32_t generation;
};

struct process_loads {
    GArray *loads;        /* in order of time */
    GHashTable *by_index; /* the same loads, in an array for each module index */
};

static void free_build(void *data)
{
    struct module_build *build = data;

    g_free(build->id);
    g_array_unref(build->by_twin);
    g_ptr_array_unref(build->decode_plans);
    g_free(build);
}

static void free_process(void *data)
{
    struct process_loads *process = data;

    g_array_unref(process->loads);
    g_hash_table_unref(process->by_index);
    g_free(process);
}

struct module_map *module_map_new(void)
{
    struct module_map *map = g_new0(struct module_map, 1);

    map->builds = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_build);
    map->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    map->plans = g_ptr_array_new();
    return map;
}

void module_map_free(struct module_map *map)
{
    g_hash_table_unref(map->builds);
    g_hash_table_unref(map->processes);
    g_ptr_array_unref(map->plans);
    g_free(map);
}

static int compare_twins(const void *left, const void *right, void *data)
{
    const struct function *functions = data;

    return COMPARE(functions[*(const uint32_t *)left].twin.start,
                   functions[*(const uint32_t *)right].twin.start);
}

static struct module_build *get_build(struct module_map *map, const struct module *module)
{
    struct module_build *build = g_hash_table_lookup(map->builds, module->identity);
    const struct notes *notes = module->notes;

    if (build)
        return build;
    build = g_new0(struct module_build, 1);
    build->id = g_strdup(module->identity);
    build->module = module;
    build->by_twin = g_array_new(false, false, sizeof(uint32_t));
    build->decode_plans = g_ptr_array_new_with_free_func((GDestroyNotify)decode_plan_free);
    g_ptr_array_set_size(build->decode_plans, (int)notes->function_count);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (function_has_third_body(&notes->functions[i]))
            g_array_append_val(build->by_twin, i);
    }
    g_array_sort_with_data(build->by_twin, compare_twins, notes->functions);
    g_hash_table_insert(map->builds, build->id, build);
    return build;
}

/* The number of loads at or before `time`. */
static uint32_t count_loads(const GArray *loads, uint64_t time)
{
    uint32_t low = 0;

    for (uint32_t high = loads->len; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (g_array_index(loads, struct module_load, middle).time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void module_map_add_load(struct module_map *map, const struct trace_load *given)
{
    if (!given->module->notes || !given->module->code)
        return;

    struct module_load load = {given->time, given->bias, get_build(map, given->module), ++map->load_count};
    struct process_loads *process = g_hash_table_lookup(map->processes, GUINT_TO_POINTER(given->process));
    if (!process) {
        process = g_new(struct process_loads, 1);
        process->loads = g_array_new(false, false, sizeof(struct module_load));
        process->by_index = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
        g_hash_table_insert(map->processes, GUINT_TO_POINTER(given->process), process);
    }
    GArray *own = g_hash_table_lookup(process->by_index, GUINT_TO_POINTER(given->index));
    if (!own) {
        own = g_array_new(false, false, sizeof(struct module_load));
        g_hash_table_insert(process->by_index, GUINT_TO_POINTER(given->index), own);
    }
    g_array_insert_val(own, count_loads(own, load.time), load);
    g_array_insert_val(process->loads, count_loads(process->loads, load.time), load);
}

uint32_t module_map_generation(const struct module_map *map, uint32_t process_id, uint64_t time)
{
    const struct process_loads *process = g_hash_table_lookup(map->processes, GUINT_TO_POINTER(process_id));

    if (!process)
        return 0;
    return g_array_index(process->loads, struct module_load, MAX(count_loads(process->loads, time), 1) - 1)
        .generation;
}

static struct decode_plan *get_decode_plan(struct module_map *map, struct module_build *build,
                                           uint32_t function)
{
    const struct module *module = build->module;
    struct decode_plan *compiled = build->decode_plans->pdata[function];

    if (compiled)
        return compiled;
    compiled = decode_plan_new(module->notes, module->code, &module->notes->functions[function]);
    for (struct record_plan *plan = compiled->plans; plan < compiled->plans + compiled->plan_count; plan++) {
        plan->subblock.module = module;
        plan->subblock.identity = build->id;
        plan->subblock.index = map->plans->len;
        map->most_words = MAX(map->most_words, plan->word_count);
        g_ptr_array_add(map->plans, plan);
    }
    return build->decode_plans->pdata[function] = compiled;
}

/* `address` is that of the twin of a function's first block, in the file, plus a record's number. */
static struct record_plan *find_in_build(struct module_map *map, struct module_build *build, uint64_t address)
{
    const struct function *functions = build->module->notes->functions;

    for (uint32_t low = 0, high = build->by_twin->len; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        uint32_t index = g_array_index(build->by_twin, uint32_t, middle);
        const struct function *function = &functions[index];

        if (address < function->twin.start) {
            high = middle;
        } else if (address >= function->twin.end) {
            low = middle + 1;
        } else {
            struct decode_plan *compiled = get_decode_plan(map, build, index);
            uint64_t number = address - build->module->notes->blocks[function->first_block].twin.start;

            return number < compiled->record_count ? &compiled->plans[number] : NULL;
        }
    }
    return NULL;
}

struct resolved_place module_map_find(struct module_map *map, uint32_t process_id, uint64_t time,
                                      uint64_t place)
{
    const struct process_loads *process = g_hash_table_lookup(map->processes, GUINT_TO_POINTER(process_id));
    const GArray *loads =
        process ? g_hash_table_lookup(process->by_index, GUINT_TO_POINTER(place >> TRACE_MODULE_SHIFT))
                : NULL;

    /* Another thread may have loaded the module again since this one's last sync. */
    for (uint32_t i = loads ? MAX(count_loads(loads, time), 1) - 1 : 0; loads && i < loads->len; i++) {
        const struct module_load *load = &g_array_index(loads, struct module_load, i);
        struct record_plan *plan = find_in_build(map, load->build, (place & ADDRESS_MASK) - load->bias);

        if (plan)
            return (struct resolved_place){plan, load->bias};
    }
    return (struct resolved_place){NULL, 0};
}
