#include "analysis/trace/module_map.h"

#include "base/number.h"

#define ADDRESS_MASK ((1ULL << TRACE_MODULE_SHIFT) - 1)

struct build {
    char *id;
    const struct module *module;
    GArray *by_twin;         /* the numbers of the functions that have a third body */
    GPtrArray *decode_plans; /* by function; NULL until needed */
};

struct load {
    uint64_t time;
    uint64_t bias;
    struct build *build;
    uint32_t era;
};

struct process {
    GArray *loads;        /* in order of time */
    GHashTable *by_index; /* the same for each module */
};

static void free_build(void *data)
{
    struct build *build = data;

    g_free(build->id);
    g_array_unref(build->by_twin);
    g_ptr_array_unref(build->decode_plans);
    g_free(build);
}

static void free_process(void *data)
{
    struct process *process = data;

    g_array_unref(process->loads);
    g_hash_table_unref(process->by_index);
    g_free(process);
}

struct module_map *module_map_new(void)
{
    struct module_map *module_map = g_new0(struct module_map, 1);

    module_map->builds = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_build);
    module_map->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    module_map->record_plans = g_ptr_array_new();
    return module_map;
}

void module_map_free(struct module_map *module_map)
{
    g_hash_table_unref(module_map->builds);
    g_hash_table_unref(module_map->processes);
    g_ptr_array_unref(module_map->record_plans);
    g_free(module_map);
}

static int compare_twins(const void *left, const void *right, void *data)
{
    const struct function *functions = data;

    return COMPARE(functions[*(const uint32_t *)left].twin.start,
                   functions[*(const uint32_t *)right].twin.start);
}

static struct build *get_build(struct module_map *module_map, const struct module *module)
{
    struct build *build = g_hash_table_lookup(module_map->builds, module->identity);
    const struct notes *notes = module->notes;

    if (build)
        return build;
    build = g_new0(struct build, 1);
    build->id = g_strdup(module->identity);
    build->module = module;
    build->by_twin = g_array_new(false, false, sizeof(uint32_t));
    build->decode_plans = g_ptr_array_new_with_free_func((GDestroyNotify)decode_plan_free);
    g_ptr_array_set_size(build->decode_plans, (int)notes->function_count);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (notes->functions[i].third_body.start < notes->functions[i].third_body.end)
            g_array_append_val(build->by_twin, i);
    }
    g_array_sort_with_data(build->by_twin, compare_twins, notes->functions);
    g_hash_table_insert(module_map->builds, build->id, build);
    return build;
}

/* How many there had been by then. */
static uint32_t count_loads(const GArray *loads, uint64_t time)
{
    uint32_t low = 0;

    for (uint32_t high = loads->len; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (g_array_index(loads, struct load, middle).time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void module_map_add_load(struct module_map *module_map, const struct trace_load *given)
{
    if (!given->module->notes || !given->module->code)
        return;

    struct load load = {given->time, given->bias, get_build(module_map, given->module),
                        ++module_map->load_count};
    struct process *process = g_hash_table_lookup(module_map->processes, GUINT_TO_POINTER(given->process));
    if (!process) {
        process = g_new(struct process, 1);
        process->loads = g_array_new(false, false, sizeof(struct load));
        process->by_index = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
        g_hash_table_insert(module_map->processes, GUINT_TO_POINTER(given->process), process);
    }
    GArray *own = g_hash_table_lookup(process->by_index, GUINT_TO_POINTER(given->index));
    if (!own) {
        own = g_array_new(false, false, sizeof(struct load));
        g_hash_table_insert(process->by_index, GUINT_TO_POINTER(given->index), own);
    }
    g_array_insert_val(own, count_loads(own, load.time), load);
    g_array_insert_val(process->loads, count_loads(process->loads, load.time), load);
}

uint32_t module_map_era(const struct module_map *module_map, uint32_t process_id, uint64_t time)
{
    const struct process *process = g_hash_table_lookup(module_map->processes, GUINT_TO_POINTER(process_id));

    if (!process)
        return 0;
    return g_array_index(process->loads, struct load, MAX(count_loads(process->loads, time), 1) - 1).era;
}

static struct decode_plan *get_decode_plan(struct module_map *module_map, struct build *build,
                                           uint32_t function)
{
    const struct module *module = build->module;
    struct decode_plan *decode_plan = build->decode_plans->pdata[function];

    if (decode_plan)
        return decode_plan;
    decode_plan = decode_plan_new(module->notes, module->code, &module->notes->functions[function]);
    for (struct record_plan *record_plan = decode_plan->record_plans;
         record_plan < decode_plan->record_plans + decode_plan->record_plan_count; record_plan++) {
        record_plan->subblock.module = module;
        record_plan->subblock.identity = build->id;
        record_plan->subblock.index = module_map->record_plans->len;
        module_map->most_words = MAX(module_map->most_words, record_plan->word_count);
        g_ptr_array_add(module_map->record_plans, record_plan);
    }
    return build->decode_plans->pdata[function] = decode_plan;
}

static struct record_plan *find_in_build(struct module_map *module_map, struct build *build, uint64_t address)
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
            struct decode_plan *decode_plan = get_decode_plan(module_map, build, index);
            uint64_t number = address - build->module->notes->blocks[function->first_block].twin.start;

            return number < decode_plan->record_count ? &decode_plan->record_plans[number] : NULL;
        }
    }
    return NULL;
}

struct spot module_map_find(struct module_map *module_map, uint32_t process_id, uint64_t time, uint64_t place)
{
    const struct process *process = g_hash_table_lookup(module_map->processes, GUINT_TO_POINTER(process_id));
    const GArray *loads =
        process ? g_hash_table_lookup(process->by_index, GUINT_TO_POINTER(place >> TRACE_MODULE_SHIFT))
                : NULL;

    /* Another thread may have loaded the module again since this one's last sync. */
    for (uint32_t i = loads ? MAX(count_loads(loads, time), 1) - 1 : 0; loads && i < loads->len; i++) {
        const struct load *load = &g_array_index(loads, struct load, i);
        struct record_plan *record_plan =
            find_in_build(module_map, load->build, (place & ADDRESS_MASK) - load->bias);

        if (record_plan)
            return (struct spot){record_plan, load->bias};
    }
    return (struct spot){NULL, 0};
}
