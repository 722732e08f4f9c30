#include "collect/modules/tick_table.h"

#include "elf/file.h"

struct table_builder {
    GArray *ranges;
    struct address_range whole;
    struct address_range twin_section;
    uint64_t reached; /* the ranges so far cover `whole` up to this address */
};

/* Some code of a function, as its note describes it. */
struct noted_range {
    struct address_range range;
    enum ebpf_kind kind;
    uint32_t block;
};

static void start_range(struct table_builder *builder, enum ebpf_kind kind, uint32_t block)
{
    struct tick_range range = {
        .start = (__u32)(builder->reached - builder->whole.start),
        .kind = kind,
        .block = block,
    };

    g_array_append_val(builder->ranges, range);
}

/* Covers code that no note describes. In the twins' section that is the runtime, and so dbmbpf's own. */
static void fill_gap(struct table_builder *builder, uint64_t end)
{
    struct address_range own = builder->twin_section;

    while (builder->reached < end) {
        bool inside = range_holds(own, builder->reached);

        start_range(builder, inside ? EBPF_TICK_OVERHEAD : EBPF_TICK_OTHER, 0);
        builder->reached = MIN(end, inside ? own.end : builder->reached < own.start ? own.start : end);
    }
}

static struct address_range find_twin_section(int fd)
{
    g_auto(ElfFile) file = file_begin(fd);
    GElf_Shdr header;

    if (!file_find_section(file.elf, NOTE_TWIN_SECTION, &header))
        return (struct address_range){0};
    return (struct address_range){header.sh_addr, header.sh_addr + header.sh_size};
}

static void add_noted(GArray *noted_ranges, struct address_range range, enum ebpf_kind kind, uint32_t block)
{
    struct noted_range noted = {range, kind, block};

    if (range.start < range.end)
        g_array_append_val(noted_ranges, noted);
}

/* Whether a thread that is counting runs the block's twin in place of the block. */
static bool gives_way_to_twin(const struct notes *notes, const struct function *function,
                              const struct block *block)
{
    return function->refusal == NOTE_COUNTED && !block_is_before_gate(notes, block);
}

/* Adds the blocks of a function's twin or dormant body. The code between them is dbmbpf's own. */
static void add_body(GArray *noted_ranges, const struct notes *notes, const struct function *function,
                     enum ebpf_kind kind)
{
    struct address_range rest = kind == EBPF_TICK_TWIN ? function->twin : function->code;

    for (uint32_t i = function->first_block; i < function->first_block + function->block_count; i++) {
        struct address_range block = kind == EBPF_TICK_TWIN ? notes->blocks[i].twin : notes->blocks[i].code;

        add_noted(noted_ranges, (struct address_range){rest.start, block.start}, EBPF_TICK_OVERHEAD, 0);
        add_noted(noted_ranges, block,
                  kind == EBPF_TICK_DORMANT && !gives_way_to_twin(notes, function, &notes->blocks[i])
                      ? EBPF_TICK_NO_TWIN
                      : kind,
                  i);
        rest.start = block.end;
    }
    add_noted(noted_ranges, rest, EBPF_TICK_OVERHEAD, 0);
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct noted_range *)left)->range.start;
    uint64_t b = ((const struct noted_range *)right)->range.start;

    return (a > b) - (a < b);
}

static GArray *find_noted_ranges(const struct notes *notes)
{
    GArray *noted_ranges = g_array_new(FALSE, FALSE, sizeof(struct noted_range));

    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (function_has_blocks(&notes->functions[i]))
            add_body(noted_ranges, notes, &notes->functions[i], EBPF_TICK_DORMANT);
        if (notes->functions[i].refusal == NOTE_COUNTED)
            add_body(noted_ranges, notes, &notes->functions[i], EBPF_TICK_TWIN);
    }
    g_array_sort(noted_ranges, compare_starts);
    return noted_ranges;
}

struct tick_range tick_table_find(const GArray *ranges, uint32_t offset)
{
    struct tick_range found = {.kind = EBPF_TICK_OTHER};

    for (guint low = 0, high = ranges->len; low < high;) {
        guint middle = low + (high - low) / 2;

        if (g_array_index(ranges, struct tick_range, middle).start <= offset) {
            found = g_array_index(ranges, struct tick_range, middle);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

GArray *tick_table_build(const struct image *image, const struct notes *notes)
{
    g_autoptr(GArray) noted_ranges = find_noted_ranges(notes);
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct tick_range));
    struct table_builder builder = {.ranges = ranges, .whole = image_executable_range(image)};

    builder.twin_section = find_twin_section(image_fd(image));
    builder.reached = builder.whole.start;
    for (guint i = 0; i < noted_ranges->len; i++) {
        const struct noted_range *noted = &g_array_index(noted_ranges, struct noted_range, i);

        /* Only a damaged or hostile note has ranges that overlap, or that lie outside the module's code. */
        if (noted->range.start < builder.reached || noted->range.end > builder.whole.end)
            continue;
        fill_gap(&builder, noted->range.start);
        start_range(&builder, noted->kind, noted->block);
        builder.reached = noted->range.end;
    }
    fill_gap(&builder, builder.whole.end);
    if (ranges->len >> EBPF_MAX_RANGE_BITS || builder.whole.end - builder.whole.start > UINT32_MAX)
        g_array_set_size(ranges, 0);
    return g_steal_pointer(&ranges);
}

GArray *tick_table_decode(struct cursor *cursor)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct tick_range));

    g_array_set_size(ranges, (guint)(cursor_left(cursor) / sizeof(struct tick_range)));
    if (ranges->len)
        cursor_copy(cursor, ranges->data, ranges->len * sizeof(struct tick_range));
    /*
     * The kind comes back in the keys of the BPF maps, where it decides how the rest of a key is used. So it
     * must be that of a tick.
     */
    for (guint i = 0; i < ranges->len; i++) {
        if (g_array_index(ranges, struct tick_range, i).kind >= EBPF_ENTRY)
            cursor_fail(cursor, "a range is of no known kind");
    }
    return ranges;
}
