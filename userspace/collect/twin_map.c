#include "collect/twin_map.h"

#include "layout/transfers.h"

#include <Zydis/Zydis.h>

/* A detour only counts, so it is short. */
#define MAX_DETOUR_BYTES 256
/* A site saves a few registers first. */
#define MAX_STEPS_TO_CALL 32

struct twin_map {
    struct image *image;
    const struct notes *notes;
    ZydisDecoder decoder;
    GPtrArray *blocks;    /* those whose twin is not empty, in the order of their twins */
    GHashTable *sites;    /* from a site's caller to its dormant instruction */
    GHashTable *returns;  /* from a return address in a twin to the dormant one, */
    GHashTable *searched; /* for these blocks */
};

/* Goes through a range of the file, up to any data. */
typedef struct walk {
    const ZydisDecoder *decoder;
    struct address_range range;
    uint8_t *bytes; /* NULL if they cannot be read */
    uint64_t next;
    ZydisDecodedInstruction instruction; /* it ends at `next` */
} Walk;

static struct walk walk_start(const struct twin_map *map, struct address_range range)
{
    struct walk walk = {.decoder = &map->decoder, .range = range, .next = range.start};
    size_t size = range.end - range.start;
    uint64_t offset = 0;
    uint64_t last = 0;

    if (!size || size > IMAGE_MAX_CODE_BYTES || !image_file_offset(map->image, range.start, &offset) ||
        !image_file_offset(map->image, range.end - 1, &last))
        return walk;
    walk.bytes = g_malloc(size);
    if (pread(image_fd(map->image), walk.bytes, size, (off_t)offset) != (ssize_t)size)
        g_clear_pointer(&walk.bytes, g_free);
    return walk;
}

static void walk_clear(struct walk *walk)
{
    g_free(walk->bytes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Walk, walk_clear)

static bool walk_step(struct walk *walk)
{
    if (!walk->bytes || !range_holds(walk->range, walk->next) ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(walk->decoder, NULL,
                                                  walk->bytes + (walk->next - walk->range.start),
                                                  walk->range.end - walk->next, &walk->instruction)))
        return false;
    walk->next += walk->instruction.length;
    return true;
}

/* 0 unless the instruction is a direct call or jump. */
static uint64_t walk_destination(const struct walk *walk)
{
    return walk->instruction.raw.imm[0].is_relative ? walk->next + walk->instruction.raw.imm[0].value.u : 0;
}

static bool calls_runtime(const struct twin_map *map, const struct walk *walk)
{
    return walk->instruction.mnemonic == ZYDIS_MNEMONIC_CALL &&
           range_holds(map->notes->module.entries, walk_destination(walk));
}

static int compare_twins(const void *left, const void *right)
{
    uint64_t a = (*(const struct block *const *)left)->twin.start;
    uint64_t b = (*(const struct block *const *)right)->twin.start;

    return (a > b) - (a < b);
}

static void add_block(struct twin_map *map, const struct block *block)
{
    if (block->twin.start == block->twin.end)
        return;
    g_ptr_array_add(map->blocks, (void *)block);
    for (uint32_t i = 0; i < block->site_count; i++) {
        const struct site *site = &map->notes->sites[block->first_site + i];

        if (site->kind == NOTE_SITE_SWITCH)
            g_hash_table_insert(map->sites, GSIZE_TO_POINTER(block->twin.start + site->caller),
                                GSIZE_TO_POINTER(block->code.start + site->offset));
    }
}

struct twin_map *twin_map_new(const struct module_file *file, GError **error)
{
    g_autoptr(Image) image = module_file_open(file, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;

    if (!notes)
        return NULL;
    struct twin_map *map = g_new(struct twin_map, 1);
    *map = (struct twin_map){
        .image = g_steal_pointer(&image),
        .notes = notes,
        .blocks = g_ptr_array_new(),
        .sites = g_hash_table_new(NULL, NULL),
        .returns = g_hash_table_new(NULL, NULL),
        .searched = g_hash_table_new(NULL, NULL),
    };
    ZydisDecoderInit(&map->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (uint32_t i = 0; i < notes->block_count; i++)
        add_block(map, &notes->blocks[i]);
    g_ptr_array_sort(map->blocks, compare_twins);
    return map;
}

void twin_map_free(struct twin_map *map)
{
    if (!map)
        return;
    image_free(map->image);
    g_ptr_array_unref(map->blocks);
    g_hash_table_unref(map->sites);
    g_hash_table_unref(map->returns);
    g_hash_table_unref(map->searched);
    g_free(map);
}

/* 0 if the instruction is of no kind that can be a switch. */
static uint8_t opcode_when_on(const ZydisDecodedInstruction *instruction)
{
    if (instruction->mnemonic == ZYDIS_MNEMONIC_RET && instruction->opcode == SWITCH_RETURN)
        return SWITCH_RETURN_ON;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP && instruction->opcode == SWITCH_JUMP)
        return SWITCH_JUMP_ON;
    return instruction->mnemonic == ZYDIS_MNEMONIC_TEST && instruction->opcode == SWITCH_TEST ? SWITCH_TEST_ON
                                                                                              : 0;
}

/* Whether the code from here runs straight into a call of the runtime that returns to `caller`. */
static bool runs_into_runtime(const struct twin_map *map, struct walk *twin, uint64_t caller)
{
    for (int step = 0; step < MAX_STEPS_TO_CALL && walk_step(twin); step++) {
        if (twin->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            return twin->next == caller && calls_runtime(map, twin);
    }
    return false;
}

/* A damaged note must not get one of the program's own instructions changed. */
static bool read_switch(const struct twin_map *map, struct walk *twin, const struct block *block,
                        const struct site *site, struct switch_byte *found)
{
    const ZydisDecodedInstruction *instruction = &twin->instruction;
    uint64_t start = block->twin.start + site->patch;

    twin->next = start;
    if (!walk_step(twin))
        return false;
    *found = (struct switch_byte){start + instruction->raw.prefix_count, instruction->opcode,
                                  opcode_when_on(instruction)};
    if (found->off == SWITCH_TEST)
        twin->next += instruction->raw.imm[0].value.u;
    return found->on && runs_into_runtime(map, twin, block->twin.start + site->caller);
}

/* The linker makes a call or jump through the GOT direct if it can. */
static bool is_indirect(struct walk *dormant, uint64_t site)
{
    dormant->next = site;
    if (!walk_step(dormant) || walk_destination(dormant))
        return false;
    ZydisMnemonic mnemonic = dormant->instruction.mnemonic;
    return mnemonic == ZYDIS_MNEMONIC_RET || mnemonic == ZYDIS_MNEMONIC_CALL ||
           mnemonic == ZYDIS_MNEMONIC_JMP;
}

static bool list_switches(const struct twin_map *map, const struct function *function, GArray *switches)
{
    g_auto(Walk) twin = walk_start(map, function->twin);
    g_auto(Walk) dormant = walk_start(map, function->code);

    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &map->notes->blocks[function->first_block + i];

        for (uint32_t j = 0; j < block->site_count; j++) {
            const struct site *site = &map->notes->sites[block->first_site + j];
            struct switch_byte found;

            if (site->kind != NOTE_SITE_SWITCH || !is_indirect(&dormant, block->code.start + site->offset))
                continue;
            if (!read_switch(map, &twin, block, site, &found))
                return false;
            g_array_append_val(switches, found);
        }
    }
    return true;
}

GArray *twin_map_switches(const struct twin_map *map, GError **error)
{
    g_autoptr(GArray) switches = g_array_new(FALSE, FALSE, sizeof(struct switch_byte));

    for (uint32_t i = 0; i < map->notes->function_count; i++) {
        const struct function *function = &map->notes->functions[i];

        if (function->refusal == NOTE_COUNTED && !list_switches(map, function, switches)) {
            fail(error, DBMBPF_ERROR_DAMAGED, "%s: the code of %s is not what its note says; rebuild it",
                 image_label(map->image), function->name);
            return NULL;
        }
    }
    return g_steal_pointer(&switches);
}

uint64_t twin_map_site(const struct twin_map *map, uint64_t caller, bool *is_return)
{
    uint64_t site = GPOINTER_TO_SIZE(g_hash_table_lookup(map->sites, GSIZE_TO_POINTER(caller)));
    const struct function *function = site ? notes_find_function(map->notes, site) : NULL;

    if (!function)
        return 0;
    g_auto(Walk) walk = walk_start(
        map, (struct address_range){site, MIN(function->code.end, site + ZYDIS_MAX_INSTRUCTION_LENGTH)});
    *is_return = walk_step(&walk) && walk.instruction.mnemonic == ZYDIS_MNEMONIC_RET;
    return site;
}

static int compare_address_to_twin(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    struct address_range twin = (*(const struct block *const *)element)->twin;

    return address < twin.start ? -1 : address >= twin.end;
}

static const struct block *find_block(const struct twin_map *map, uint64_t address)
{
    const struct block *const *found =
        map->blocks->len
            ? bsearch(&address, map->blocks->pdata, map->blocks->len, sizeof(void *), compare_address_to_twin)
            : NULL;

    return found ? *found : NULL;
}

static bool pass_next_call(const struct twin_map *map, struct walk *walk)
{
    while (walk_step(walk)) {
        if (walk->instruction.mnemonic == ZYDIS_MNEMONIC_CALL && !calls_runtime(map, walk))
            return true;
    }
    return false;
}

/* Both bodies of a block make the program's calls in the same order. */
static uint64_t translate_return(struct twin_map *map, uint64_t address)
{
    const struct block *block = find_block(map, address - 1);

    if (block && g_hash_table_add(map->searched, (void *)block)) {
        g_auto(Walk) twin = walk_start(map, block->twin);
        g_auto(Walk) dormant = walk_start(map, block->code);

        while (pass_next_call(map, &twin) && pass_next_call(map, &dormant))
            g_hash_table_insert(map->returns, GSIZE_TO_POINTER(twin.next), GSIZE_TO_POINTER(dormant.next));
    }
    return GPOINTER_TO_SIZE(g_hash_table_lookup(map->returns, GSIZE_TO_POINTER(address)));
}

static uint64_t follow_detour(const struct twin_map *map, struct address_range detour)
{
    g_auto(Walk) walk = walk_start(map, detour);

    while (walk_step(&walk)) {
        if (walk.instruction.mnemonic == ZYDIS_MNEMONIC_JMP)
            return walk_destination(&walk);
    }
    return 0;
}

static uint64_t translate_jump(const struct twin_map *map, uint64_t address)
{
    const struct block *block = find_block(map, address);

    if (block && block->twin.start != address) {
        address = follow_detour(
            map, (struct address_range){address, MIN(block->twin.end, address + MAX_DETOUR_BYTES)});
        block = find_block(map, address);
    }
    return block && block->twin.start == address ? block->code.start : 0;
}

uint64_t twin_map_target(struct twin_map *map, uint64_t address, bool is_return)
{
    if (notes_find_function(map->notes, address))
        return address;
    return is_return ? translate_return(map, address) : translate_jump(map, address);
}
