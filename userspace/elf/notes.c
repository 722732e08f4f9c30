/*
 * Parses function notes, whose encoding layout/note.h gives. They are not trusted, so every number is checked
 * as it is read. Users of the result may then index and take ranges without checks of their own.
 */
#include "elf/notes.h"

#include "base/number.h"
#include "elf/note_walk.h"
#include "layout/region.h"
#include "layout/trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COUNTER_SIZE sizeof(uint64_t)

/* A function's note with its fixed part read, which is enough to put the functions in order. */
struct pending_note {
    struct raw_note raw;
    struct note_function header;
    uint64_t code;
};

struct note_parser {
    GArray *blocks;
    GArray *edges;
    GArray *sites;
    GArray *markers;
    /* About the function that is being parsed: */
    struct cursor *cursor;
    struct function *function;
    uint32_t function_index;
    uint32_t counters_taken;
};

/* The pass does not store counter indexes. Each thing that is counted has the function's next counter. */
static uint32_t take_counter(struct note_parser *parser, bool counted)
{
    if (!counted)
        return NO_COUNTER;
    if (!function_is_translated(parser->function))
        return parser->counters_taken++;
    uint32_t counter = (uint32_t)cursor_uleb_max(parser->cursor, UINT32_MAX);

    if (counter >= parser->function->counter_count)
        cursor_fail(parser->cursor, "it uses a counter that it does not have");
    return counter;
}

static void parse_markers(struct note_parser *parser)
{
    struct cursor *cursor = parser->cursor;

    for (uint32_t left = cursor_count(cursor); left && !cursor->fault; left--) {
        struct marker marker = {.function = parser->function_index};

        marker.region = cursor_string(cursor);
        marker.file = cursor_string(cursor);
        marker.line = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
        marker.hash = region_hash(marker.region, strlen(marker.region));
        g_array_append_val(parser->markers, marker);
    }
}

static void parse_edge(struct note_parser *parser, uint32_t block)
{
    uint64_t word = cursor_uleb(parser->cursor);
    struct edge edge = {
        .kind = (word & ((1 << NOTE_EDGE_TARGET_SHIFT) - 1)) >> 1,
        .counter = take_counter(parser, word & 1),
        .target = NO_BLOCK,
    };

    if (edge.kind >= NOTE_EDGE_KIND_COUNT)
        cursor_fail(parser->cursor, "an edge is of no known kind");
    if (edge.kind == NOTE_EDGE_FALL || edge.kind == NOTE_EDGE_TAKEN) {
        int64_t target = block + zigzag_decode(word >> NOTE_EDGE_TARGET_SHIFT);

        if (target < 0 || target >= parser->function->block_count)
            cursor_fail(parser->cursor, "an edge leads to no block");
        edge.target = (uint32_t)target;
    }
    g_array_append_val(parser->edges, edge);
}

static int compare_sites(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct site *a = left, *b = right;

    return COMPARE(a->offset, b->offset);
}

static void parse_sites(struct note_parser *parser, struct block *block)
{
    struct cursor *cursor = parser->cursor;
    uint64_t twin_left = parser->function->twin.end - block->twin.start;

    for (uint32_t left = cursor_count(cursor); left && !cursor->fault; left--) {
        struct site site = {0};

        site.kind = cursor_uleb_max(cursor, NOTE_SITE_KIND_COUNT - 1);
        site.offset = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
        site.counter = take_counter(parser, note_site_has_counter(site.kind));
        if (site.kind == NOTE_SITE_PATCH || site.kind == NOTE_SITE_CHARGE)
            site.patch = (uint32_t)cursor_uleb_max(cursor, twin_left);
        if (site.kind == NOTE_SITE_PATCH)
            site.caller = site.patch + (uint32_t)cursor_uleb_max(cursor, twin_left - site.patch);
        if (note_site_has_mask(site.kind))
            site.elements = (uint8_t)cursor_uleb_max(cursor, NOTE_MAX_ELEMENTS);
        if (site.kind == NOTE_SITE_CAPTURE) {
            uint64_t captured = cursor_uleb(cursor);

            site.is_narrow = captured & TRACE_NARROW;
            site.captured = (uint8_t)(captured & ~TRACE_NARROW);
            if ((captured & ~TRACE_NARROW) > TRACE_OTHER_CALLEE)
                cursor_fail(cursor, "a capture is of no known register");
        }
        bool may_be_at_end = site.kind >= NOTE_SITE_CHARGE && site.kind <= NOTE_SITE_CAPTURE;
        if (site.offset >= block->code.end - block->code.start + may_be_at_end)
            cursor_fail(cursor, "a site lies outside its block");
        g_array_append_val(parser->sites, site);
        block->site_count++;
    }
    /* The sort is stable, so the sites of one instruction keep their order. */
    if (block->site_count > 1)
        g_qsort_with_data(&g_array_index(parser->sites, struct site, block->first_site),
                          (int)block->site_count, sizeof(struct site), compare_sites, NULL);
}

/* Reads a distance, and goes that far from `address` but not past `limit`. */
static uint64_t advance(struct cursor *cursor, uint64_t address, uint64_t limit)
{
    return address + cursor_uleb_max(cursor, limit - address);
}

static void parse_block(struct note_parser *parser, uint32_t index)
{
    struct cursor *cursor = parser->cursor;
    const struct function *function = parser->function;
    struct block *before =
        index ? &g_array_index(parser->blocks, struct block, parser->blocks->len - 1) : NULL;
    struct block block = {
        .function = parser->function_index,
        .first_edge = parser->edges->len,
        .first_site = parser->sites->len,
    };

    block.code.start = advance(cursor, before ? before->code.end : function->code.start, function->code.end);
    block.code.end = advance(cursor, block.code.start, function->code.end);
    block.twin.start =
        advance(cursor, before ? before->twin.start : function->twin.start, function->third_body.start);
    block.twin.end = function->third_body.start;
    if (before)
        before->twin.end = block.twin.start;

    uint64_t word = cursor_uleb_max(cursor, UINT32_MAX);
    block.counter = take_counter(parser, word & NOTE_BLOCK_COUNTED);
    for (; block.edge_count < word >> NOTE_BLOCK_FLAG_BITS && !cursor->fault; block.edge_count++)
        parse_edge(parser, index);
    if (word & NOTE_BLOCK_HAS_SITES)
        parse_sites(parser, &block);
    g_array_append_val(parser->blocks, block);
}

static struct address_range parse_range(struct cursor *cursor, uint64_t start)
{
    return (struct address_range){start, start + cursor_uleb_max(cursor, MIN(UINT32_MAX, ~start))};
}

/* `address` is that of the function's first counter, and `counters` are the module's. */
static void locate_counters(struct note_parser *parser, uint64_t address, struct address_range counters)
{
    struct function *function = parser->function;

    if (parser->counters_taken != function->counter_count && !function_is_translated(function))
        cursor_fail(parser->cursor, "its counters do not match the number of slots");
    if (function->counter_count == 0)
        return;
    if (!range_holds(counters, address) || (address - counters.start) % COUNTER_SIZE != 0 ||
        function->counter_count > (counters.end - address) / COUNTER_SIZE)
        cursor_fail(parser->cursor, "its slots lie outside the module's counters");
    function->first_counter = (uint32_t)((address - counters.start) / COUNTER_SIZE);
}

static void parse_function(struct note_parser *parser, struct pending_note *note,
                           const struct module_note *module)
{
    struct cursor *cursor = parser->cursor;
    struct function *function = parser->function;
    bool counted = note->header.refusal == NOTE_COUNTED;

    function->refusal = note->header.refusal;
    function->flags = note->header.flags;
    function->flags_address = note->raw.address + offsetof(struct note_function, flags);
    function->has_frame_pointer = note->header.flags & NOTE_FUNCTION_FRAME_POINTER;
    function->has_clock = note->header.flags & NOTE_FUNCTION_CLOCK;
    function->code = parse_range(cursor, note->code);
    function->twin = parse_range(cursor, counted ? NOTE_ADDRESS(&note->raw, note->header, twin) : 0);
    function->third_body = (struct address_range){function->twin.end, function->twin.end};
    if (note->header.flags & NOTE_FUNCTION_TRACE)
        function->third_body.start = advance(cursor, function->twin.start, function->twin.end);
    function->name = cursor_string(cursor);
    parse_markers(parser);
    function->counter_count = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
    function->block_count = cursor_count(cursor);
    function->first_block = parser->blocks->len;
    if (!function_has_blocks(function) && function->block_count)
        cursor_fail(cursor, "it has blocks but no twin");

    parser->counters_taken = 0;
    for (uint32_t i = 0; i < function->block_count && !cursor->fault; i++)
        parse_block(parser, i);
    if (!counted && function->counter_count)
        cursor_fail(cursor, "it has counters but no twin");
    locate_counters(parser, NOTE_ADDRESS(&note->raw, note->header, counters), module->counters);
}

static bool check_function_note(const struct raw_note *note, GError **error)
{
    if (!note->contents.fault)
        return true;

    g_autofree char *what = g_strdup_printf("the function note at %#" PRIx64, note->address);
    return cursor_check(&note->contents, what, error);
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending_note *a = left, *b = right;

    return COMPARE(a->code, b->code);
}

static GArray *find_function_notes(GBytes *segments, uint32_t version, GError **error)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct pending_note));
    struct note_walk walk = note_walk_start(segments);
    struct pending_note note;

    while (note_walk_next(&walk, NOTE_OWNER, NOTE_FUNCTION, &note.raw)) {
        cursor_copy(&note.raw.contents, &note.header, sizeof note.header);
        if (!check_function_note(&note.raw, error) ||
            !note_check_version(note.header.version, version, error))
            return NULL;
        note.code = NOTE_ADDRESS(&note.raw, note.header, code);
        g_array_append_val(found, note);
    }
    g_array_sort(found, compare_pending);
    return note_walk_check(&walk, error) ? g_steal_pointer(&found) : NULL;
}

static bool parse_functions(struct notes *notes, GArray *pending, GError **error)
{
    struct note_parser parser = {
        /*
         * With room for one, so that &blocks[first_block] is a valid pointer even if no function has blocks.
         */
        .blocks = g_array_sized_new(FALSE, FALSE, sizeof(struct block), 1),
        .edges = g_array_new(FALSE, FALSE, sizeof(struct edge)),
        .sites = g_array_new(FALSE, FALSE, sizeof(struct site)),
        .markers = g_array_new(FALSE, FALSE, sizeof(struct marker)),
    };
    bool sound = true;

    notes->function_count = pending->len;
    notes->functions = g_new0(struct function, pending->len);
    for (uint32_t i = 0; i < pending->len && sound; i++) {
        struct pending_note *note = &g_array_index(pending, struct pending_note, i);
        struct function *function = &notes->functions[i];

        parser.cursor = &note->raw.contents;
        parser.function = function;
        parser.function_index = i;
        parse_function(&parser, note, &notes->module);
        sound = check_function_note(&note->raw, error);
        bool shares_code = i && function_is_translated(function) && function_is_translated(function - 1) &&
                           function_has_blocks(function - 1) &&
                           memcmp(&function->code, &function[-1].code, sizeof function->code) == 0;

        function->code_offset = shares_code ? function[-1].code_offset : notes->code_size;
        if (function_has_blocks(function) && !shares_code)
            notes->code_size += function->code.end - function->code.start;
    }
    notes->block_count = parser.blocks->len;
    notes->marker_count = parser.markers->len;
    notes->blocks = (void *)g_array_free(parser.blocks, FALSE);
    notes->edges = (void *)g_array_free(parser.edges, FALSE);
    notes->sites = (void *)g_array_free(parser.sites, FALSE);
    notes->markers = (void *)g_array_free(parser.markers, FALSE);
    return sound;
}

static int compare_first_counters(const void *left, const void *right, void *data)
{
    const struct function *functions = data;

    return COMPARE(functions[*(const uint32_t *)left].first_counter,
                   functions[*(const uint32_t *)right].first_counter);
}

static bool order_by_counter(struct notes *notes, GError **error)
{
    notes->by_counter = g_new(uint32_t, notes->function_count + 1);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (notes->functions[i].counter_count)
            notes->by_counter[notes->by_counter_count++] = i;
    }
    qsort_r(notes->by_counter, notes->by_counter_count, sizeof(uint32_t), compare_first_counters,
            notes->functions);

    for (uint32_t i = 1; i < notes->by_counter_count; i++) {
        const struct function *a = &notes->functions[notes->by_counter[i - 1]];
        const struct function *b = &notes->functions[notes->by_counter[i]];

        if (a->first_counter + a->counter_count > b->first_counter)
            return fail(error, DBMBPF_ERROR_DAMAGED, "the notes are damaged: %s and %s share counters",
                        a->name, b->name);
    }
    return true;
}

struct notes *notes_parse(GBytes *segments, GError **error)
{
    g_autoptr(Notes) notes = g_new0(struct notes, 1);

    notes->segments = g_bytes_ref(segments);
    if (!notes_parse_module(segments, &notes->module, error))
        return NULL;

    g_autoptr(GArray) pending = find_function_notes(segments, notes->module.version, error);
    if (!pending || !parse_functions(notes, pending, error) || !order_by_counter(notes, error))
        return NULL;
    return g_steal_pointer(&notes);
}

void notes_free(struct notes *notes)
{
    if (!notes)
        return;
    g_free(notes->functions);
    g_free(notes->blocks);
    g_free(notes->edges);
    g_free(notes->sites);
    g_free(notes->markers);
    g_free(notes->by_counter);
    g_bytes_unref(notes->segments);
    g_free(notes);
}

static int compare_range_to_function(const void *key, const void *element)
{
    const struct address_range *range = key;
    const struct function *function = element;

    return range->end <= function->code.start ? -1 : range->start >= function->code.end;
}

static const struct function *find_overlap(const struct notes *notes, struct address_range range)
{
    if (notes->function_count == 0)
        return NULL;
    return bsearch(&range, notes->functions, notes->function_count, sizeof(struct function),
                   compare_range_to_function);
}

const struct function *notes_find_function(const struct notes *notes, uint64_t address)
{
    return find_overlap(notes, (struct address_range){address, address + 1});
}

/* Of translated functions, at one address. */
#define MOST_OVERLAPPING 1024

static const struct block *find_block_of(const struct notes *notes, const struct function *function,
                                         uint64_t address)
{
    for (uint32_t i = 0; range_holds(function->code, address) && i < function->block_count; i++) {
        if (range_holds(notes->blocks[function->first_block + i].code, address))
            return &notes->blocks[function->first_block + i];
    }
    return NULL;
}

const struct block *notes_find_block(const struct notes *notes, uint64_t address)
{
    const struct block *block = NULL;
    uint32_t after = 0;

    for (uint32_t end = notes->function_count; after < end;) {
        uint32_t middle = after + (end - after) / 2;

        if (notes->functions[middle].code.start <= address)
            after = middle + 1;
        else
            end = middle;
    }
    for (uint32_t i = after; !block && i > 0 && after - i < MOST_OVERLAPPING; i--)
        block = find_block_of(notes, &notes->functions[i - 1], address);
    return block;
}

bool notes_overlap(const struct notes *notes, struct address_range range)
{
    return find_overlap(notes, range) != NULL;
}

bool block_has_edge(const struct notes *notes, const struct block *block, enum note_edge_kind kind)
{
    for (uint32_t i = 0; i < block->edge_count; i++) {
        if (notes->edges[block->first_edge + i].kind == kind)
            return true;
    }
    return false;
}

bool block_has_site(const struct notes *notes, const struct block *block, enum note_site_kind kind)
{
    for (uint32_t i = 0; i < block->site_count; i++) {
        if (notes->sites[block->first_site + i].kind == kind)
            return true;
    }
    return false;
}

uint32_t notes_count_functions(const struct notes *notes, enum note_refusal refusal)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < notes->function_count; i++)
        count += notes->functions[i].refusal == refusal;
    return count;
}

bool notes_lack_clock(const struct notes *notes)
{
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (notes->functions[i].refusal == NOTE_COUNTED && !notes->functions[i].has_clock)
            return true;
    }
    for (uint32_t i = 0; !notes->module.has_whole_charges && i < notes->block_count; i++) {
        if (block_has_site(notes, &notes->blocks[i], NOTE_SITE_CHARGE))
            return true;
    }
    return false;
}
