#include "collect/modules/twin_search.h"

#include "base/number.h"
#include "collect/modules/twin_map.h"

#include <unistd.h>

/* A detour (see add_detour) only counts, so it is short. */
#define MAX_DETOUR_BYTES 256
/* Before it calls the runtime, a site only saves a few registers. */
#define MAX_STEPS_TO_CALL 32

struct twin_search {
    const struct image *image;
    const struct notes *notes;
    bool with_targets;
    GHashTable *blocks; /* from the start of a block's twin, unless that is empty, to its dormant start */
    GArray *tables[TWIN_MAP_TABLES];
    GArray *cti_patches;
    const struct function *mismatch; /* the first function whose code is not what its note says */
};

/* Returns the bytes of a range of the file, for g_free(), or NULL if they cannot be read. */
static uint8_t *read_code(const struct image *image, struct address_range range)
{
    size_t size = range.end - range.start;
    uint64_t offset = 0;
    uint64_t last = 0;

    if (!size || size > IMAGE_MAX_CODE_BYTES || !image_file_offset(image, range.start, &offset) ||
        !image_file_offset(image, range.end - 1, &last))
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(size);

    return pread(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size ? g_steal_pointer(&bytes)
                                                                               : NULL;
}

static bool calls_runtime(const struct twin_search *search, const struct outline *instruction)
{
    return instruction->kind == INSTRUCTION_CALL &&
           range_holds(search->notes->module.entries, instruction->target);
}

/* Whether the code from here runs straight into a call of the runtime that returns to `caller`. */
static bool runs_into_runtime(const struct twin_search *search, struct code_walk *twin, uint64_t caller)
{
    for (int step = 0; step < MAX_STEPS_TO_CALL && code_walk_step(twin); step++) {
        if (instruction_is_transfer(twin->instruction.kind))
            return twin->next == caller && calls_runtime(search, &twin->instruction);
    }
    return false;
}

/*
 * Accepts a patch only if it leads into the call of the runtime that the note names. A damaged note must not
 * get one of the program's own instructions changed.
 */
static bool find_patch(const struct twin_search *search, struct code_walk *twin, const struct block *block,
                       const struct site *site, struct cti_patch *found)
{
    twin->next = block->twin.start + site->patch;
    return patch_find_cti(twin, found) && runs_into_runtime(search, twin, block->twin.start + site->caller);
}

/* Whether a site still is an indirect transfer: the linker makes one through the GOT direct if it can. */
static bool is_indirect(struct code_walk *dormant, uint64_t site)
{
    dormant->next = site;
    return code_walk_step(dormant) && instruction_is_indirect(dormant->instruction.kind);
}

static void add_entry(struct twin_search *search, enum twin_map_table table, struct twin_stretch entry)
{
    if (entry.size)
        g_array_append_val(search->tables[table], entry);
}

static void search_sites(struct twin_search *search, const struct block *block, struct code_walk *twin,
                         struct code_walk *dormant)
{
    for (uint32_t i = 0; i < block->site_count; i++) {
        const struct site *site = &search->notes->sites[block->first_site + i];
        uint64_t address = block->code.start + site->offset;
        struct cti_patch found;

        if (site->kind != NOTE_SITE_PATCH || !is_indirect(dormant, address))
            continue;
        add_entry(search, TWIN_MAP_SITES,
                  (struct twin_stretch){block->twin.start + site->caller, 1,
                                        dormant->instruction.kind == INSTRUCTION_RETURN, address});
        if (find_patch(search, twin, block, site, &found))
            g_array_append_val(search->cti_patches, found);
        else if (!search->mismatch)
            search->mismatch = &search->notes->functions[block->function];
    }
}

static bool always_jumps(const struct outline *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_INDIRECT_JUMP;
}

static bool is_programs_call(const struct twin_search *search, const struct code_walk *walk)
{
    return walk->instruction.kind == INSTRUCTION_INDIRECT_CALL ||
           (walk->instruction.kind == INSTRUCTION_CALL && !calls_runtime(search, &walk->instruction));
}

/* Steps past the program's next call that starts before `end`. False if there is none. */
static bool pass_next_call(const struct twin_search *search, struct code_walk *walk, uint64_t end)
{
    while (walk->next < end && code_walk_step(walk)) {
        if (is_programs_call(search, walk))
            return true;
    }
    return false;
}

/*
 * An edge that is counted may lead to a *detour*: a little code within some block's twin that increments the
 * counter, and then jumps to the twin of the edge's real target. The note does not say where detours start.
 * So the code before each direct jump to a block, back to `earliest`, is taken to stand for that block.
 */
static void add_detour(struct twin_search *search, uint64_t earliest, const struct code_walk *jump)
{
    uint64_t start = MAX(earliest, jump->next - MIN(jump->next, MAX_DETOUR_BYTES));
    void *dormant = g_hash_table_lookup(search->blocks, GSIZE_TO_POINTER(jump->instruction.target));

    if (dormant)
        add_entry(search, TWIN_MAP_JUMPS,
                  (struct twin_stretch){start, (uint32_t)(jump->next - start), 0, GPOINTER_TO_SIZE(dormant)});
}

/*
 * Finds where returns and jumps can land in a block's twin. Both bodies make the program's calls in the same
 * order, so walking them side by side pairs their return addresses.
 */
static void search_targets(struct twin_search *search, const struct block *block, struct code_walk *twin,
                           struct code_walk *dormant)
{
    uint64_t after_last_jump = block->twin.start + 1;

    add_entry(
        search, TWIN_MAP_JUMPS,
        (struct twin_stretch){block->twin.start, block->twin.end > block->twin.start, 0, block->code.start});
    twin->next = block->twin.start;
    dormant->next = block->code.start;
    while (twin->next < block->twin.end && code_walk_step(twin)) {
        if (is_programs_call(search, twin) && pass_next_call(search, dormant, block->code.end))
            add_entry(search, TWIN_MAP_RETURNS, (struct twin_stretch){twin->next, 1, 0, dormant->next});
        if (always_jumps(&twin->instruction) && twin->next <= block->twin.end) {
            add_detour(search, after_last_jump, twin);
            after_last_jump = twin->next;
        }
    }
}

static void search_function(struct twin_search *search, const struct function *function)
{
    add_entry(search, TWIN_MAP_FUNCTIONS,
              (struct twin_stretch){function->code.start,
                                    (uint32_t)(function->code.end - function->code.start), 0, 0});
    if (function->refusal != NOTE_COUNTED)
        return;
    g_autofree uint8_t *twin_bytes = read_code(search->image, function->twin);
    g_autofree uint8_t *dormant_bytes = read_code(search->image, function->code);
    struct code_walk twin = code_walk_start(function->twin, twin_bytes);
    struct code_walk dormant = code_walk_start(function->code, dormant_bytes);

    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &search->notes->blocks[function->first_block + i];

        search_sites(search, block, &twin, &dormant);
        if (search->with_targets)
            search_targets(search, block, &twin, &dormant);
    }
}

static int compare_entries(const void *left, const void *right)
{
    return COMPARE(((const struct twin_stretch *)left)->start, ((const struct twin_stretch *)right)->start);
}

/* Frees the array. */
static void append_array(GByteArray *output, GArray *array)
{
    bytes_append_uleb(output, array->len);
    g_byte_array_append(output, (const guint8 *)array->data, array->len * g_array_get_element_size(array));
    g_array_unref(array);
}

void twin_search(const struct image *image, const struct notes *notes, bool with_targets, GByteArray *output)
{
    g_autoptr(GHashTable) blocks = g_hash_table_new(NULL, NULL);
    struct twin_search search = {.image = image,
                                 .notes = notes,
                                 .with_targets = with_targets,
                                 .blocks = blocks,
                                 .cti_patches = g_array_new(FALSE, FALSE, sizeof(struct cti_patch))};

    for (int i = 0; i < TWIN_MAP_TABLES; i++)
        search.tables[i] = g_array_new(FALSE, FALSE, sizeof(struct twin_stretch));
    for (const struct block *block = notes->blocks; block < notes->blocks + notes->block_count; block++) {
        if (with_targets && block->twin.start < block->twin.end)
            g_hash_table_insert(blocks, GSIZE_TO_POINTER(block->twin.start),
                                GSIZE_TO_POINTER(block->code.start));
    }
    for (uint32_t i = 0; i < notes->function_count; i++)
        search_function(&search, &notes->functions[i]);
    for (int i = 0; i < TWIN_MAP_TABLES; i++) {
        g_array_sort(search.tables[i], compare_entries);
        append_array(output, search.tables[i]);
    }
    append_array(output, search.cti_patches);
    g_autofree char *mismatch =
        search.mismatch ? g_strdup_printf("%s: the code of %s is not what its note says; rebuild it",
                                          image_label(image), search.mismatch->name)
                        : NULL;
    bytes_append_string(output, mismatch ? mismatch : "");
}
