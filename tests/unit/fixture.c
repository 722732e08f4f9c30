#include "fixture.h"

#include "base/cursor.h"

#include <elf.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MODULE_NOTE_ADDRESS 0x800
#define FUNCTION_NOTES_ADDRESS 0x1000
#define ANCHOR_ADDRESS 0x400

/* Where the next function's parts will lie. */
struct next_addresses {
    uint64_t code;
    uint64_t twin;
    uint64_t counters;
};

static void append(GByteArray *bytes, const void *data, size_t size)
{
    g_byte_array_append(bytes, data, (guint)size);
}

static void pad(GByteArray *bytes)
{
    while (bytes->len % sizeof(Elf64_Word))
        append(bytes, "", 1);
}

static void start_note(GByteArray *segment, uint32_t type, size_t size)
{
    Elf64_Nhdr header = {sizeof NOTE_OWNER, (uint32_t)size, type};

    append(segment, &header, sizeof header);
    bytes_append_string(segment, NOTE_OWNER);
    pad(segment);
}

/* Returns the number of counters that it takes. */
static size_t encode_block(GByteArray *bytes, const struct fake_block *block, size_t index, size_t stride)
{
    size_t counter_count = block->counted;

    bytes_append_uleb(bytes, 0);
    bytes_append_uleb(bytes, block->size);
    bytes_append_uleb(bytes, index ? stride : 0);
    bytes_append_uleb(bytes, block->edge_count << NOTE_BLOCK_FLAG_BITS |
                                 (block->counted ? NOTE_BLOCK_COUNTED : 0) |
                                 (block->site_count ? NOTE_BLOCK_HAS_SITES : 0));
    for (size_t i = 0; i < block->edge_count; i++) {
        const struct fake_edge *edge = &block->edges[i];
        int64_t distance = edge->kind <= NOTE_EDGE_TAKEN ? edge->target - (int64_t)index : 0;
        uint64_t zigzag = (uint64_t)(distance < 0 ? -2 * distance - 1 : 2 * distance);

        bytes_append_uleb(bytes, zigzag << NOTE_EDGE_TARGET_SHIFT | edge->kind << 1 | edge->counted);
        counter_count += edge->counted;
    }
    if (block->site_count)
        bytes_append_uleb(bytes, block->site_count);
    for (size_t i = 0; i < block->site_count; i++) {
        bytes_append_uleb(bytes, block->sites[i].kind);
        bytes_append_uleb(bytes, block->sites[i].offset);
        for (int j = 0; block->sites[i].kind == NOTE_SITE_PATCH && j < 2; j++)
            bytes_append_uleb(bytes, 1);
        counter_count += (size_t)note_site_has_counter(block->sites[i].kind);
    }
    return counter_count;
}

/*
 * Encodes what follows a function note's header, appends the function's code, and moves `at` past the
 * function.
 */
static GByteArray *encode_function(const struct fake_function *function, GByteArray *code,
                                   struct next_addresses *at)
{
    g_autoptr(GByteArray) blocks = g_byte_array_new();
    GByteArray *bytes = g_byte_array_new();
    size_t size = 0, counter_count = 0;
    size_t stride = function->refusal == NOTE_COUNTED ? FAKE_TWIN_STRIDE : 0;

    for (size_t i = 0; i < function->block_count; i++) {
        counter_count += encode_block(blocks, &function->blocks[i], i, stride);
        size += function->blocks[i].size;
        append(code, function->blocks[i].code, function->blocks[i].size);
    }
    bytes_append_uleb(bytes, size);
    bytes_append_uleb(bytes, function->block_count * stride);
    bytes_append_string(bytes, function->name);
    bytes_append_uleb(bytes, function->region != NULL);
    if (function->region) {
        bytes_append_string(bytes, function->region);
        bytes_append_string(bytes, "fake.c");
        bytes_append_uleb(bytes, 7);
    }
    bytes_append_uleb(bytes, counter_count);
    bytes_append_uleb(bytes, function->block_count);
    append(bytes, blocks->data, blocks->len);
    at->code += size;
    at->twin += function->block_count * stride;
    at->counters += counter_count * sizeof(uint64_t);
    return bytes;
}

/* Sets a field of a note's header, which lies at `note`, to its distance from an address. */
#define DISTANCE(type, field, note, address)                                                                 \
    .field = (int32_t)((address) - (note)-offsetof(struct type, field))

static void add_function_note(GByteArray *segment, const struct fake_function *function,
                              struct next_addresses at, const GByteArray *body)
{
    start_note(segment, NOTE_FUNCTION, sizeof(struct note_function) + body->len);

    uint64_t note = FUNCTION_NOTES_ADDRESS + segment->len;
    struct note_function header = {
        .version = LAYOUT_VERSION,
        .flags = function->flags,
        .refusal = (uint8_t)function->refusal,
        DISTANCE(note_function, code, note, at.code),
        DISTANCE(note_function, twin, note, at.twin),
        DISTANCE(note_function, counters, note, at.counters),
    };
    append(segment, &header, sizeof header);
    append(segment, body->data, body->len);
    pad(segment);
}

static void add_module_note(GByteArray *segment, uint64_t counters_end)
{
    start_note(segment, NOTE_MODULE, sizeof(struct note_module));

    uint64_t note = MODULE_NOTE_ADDRESS + segment->len;
    struct note_module header = {
        .version = LAYOUT_VERSION,
        DISTANCE(note_module, anchor, note, ANCHOR_ADDRESS),
        DISTANCE(note_module, counters_start, note, FAKE_COUNTERS_ADDRESS),
        DISTANCE(note_module, counters_end, note, counters_end),
    };
    append(segment, &header, sizeof header);
}

static void add_anchor_note(GByteArray *segment)
{
    start_note(segment, NOTE_ANCHOR, sizeof(int32_t));

    int32_t distance = ANCHOR_ADDRESS - (FUNCTION_NOTES_ADDRESS + (int32_t)segment->len);
    append(segment, &distance, sizeof distance);
}

/* The anchor has no hashes, as if no driver had linked the file. So tests may change the notes. */
static GByteArray *link_elf(const GByteArray *module, const GByteArray *notes, const GByteArray *code)
{
    const struct module_anchor anchor = {.magic = ANCHOR_MAGIC};
    uint64_t start = sizeof(Elf64_Ehdr) + FAKE_SEGMENT_COUNT * sizeof(Elf64_Phdr);
    uint64_t notes_end = start + module->len + notes->len;
    Elf64_Phdr segments[FAKE_SEGMENT_COUNT] = {
        {PT_NOTE, PF_R, start, MODULE_NOTE_ADDRESS, 0, module->len, module->len, 4},
        {PT_NOTE, PF_R, start + module->len, FUNCTION_NOTES_ADDRESS, 0, notes->len, notes->len, 4},
        {PT_LOAD, PF_R | PF_X, notes_end + sizeof anchor, FAKE_CODE_ADDRESS, 0, code->len, code->len, 1},
        {PT_LOAD, PF_R, notes_end, ANCHOR_ADDRESS, 0, sizeof anchor, sizeof anchor, 1},
    };
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_phoff = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = G_N_ELEMENTS(segments),
    };
    GByteArray *file = g_byte_array_new();

    append(file, &header, sizeof header);
    append(file, segments, sizeof segments);
    append(file, module->data, module->len);
    append(file, notes->data, notes->len);
    append(file, &anchor, sizeof anchor);
    append(file, code->data, code->len);
    return file;
}

GByteArray *fake_elf(const struct fake_function *functions, size_t count)
{
    g_autoptr(GByteArray) module = g_byte_array_new();
    g_autoptr(GByteArray) notes = g_byte_array_new();
    g_autoptr(GByteArray) code = g_byte_array_new();
    g_autoptr(GPtrArray) bodies = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    g_autofree struct next_addresses *starts = g_new(struct next_addresses, count);
    struct next_addresses at = {FAKE_CODE_ADDRESS, FAKE_TWIN_ADDRESS, FAKE_COUNTERS_ADDRESS};

    for (size_t i = 0; i < count; i++) {
        starts[i] = at;
        g_ptr_array_add(bodies, encode_function(&functions[i], code, &at));
    }
    for (size_t i = count; i--;)
        add_function_note(notes, &functions[i], starts[i], bodies->pdata[i]);
    add_anchor_note(notes);
    add_module_note(module, at.counters);
    return link_elf(module, notes, code);
}

struct image *open_bytes(const GByteArray *bytes, GError **error)
{
    int fd = memfd_create("fake", MFD_CLOEXEC);

    assert_int_equal(write(fd, bytes->data, bytes->len), bytes->len);

    struct image *image = image_open(fd, "fake", error);
    if (image)
        assert_true(image_has_notes(fd));
    close(fd);
    return image;
}

struct image *fake_image(const struct fake_function *functions, size_t count)
{
    g_autoptr(GByteArray) bytes = fake_elf(functions, count);
    struct image *image = open_bytes(bytes, NULL);

    assert_non_null(image);
    assert_non_null(image_notes(image, NULL));
    return image;
}

int enter_scratch_folder(void **state)
{
    *state = g_dir_make_tmp("dbmbpf-unit-XXXXXX", NULL);
    return *state ? chdir(*state) : -1;
}

int leave_scratch_folder(void **state)
{
    g_autofree char *path = *state;
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);

    for (const char *name; (name = g_dir_read_name(folder));)
        g_remove(name);
    return chdir("/") || rmdir(path);
}

void expect_error(GError **error, enum dbmbpf_error code, const char *words)
{
    if (!*error)
        fail_msg("no error, where one about '%s' was due", words);
    else if (!g_error_matches(*error, DBMBPF_ERROR, (int)code) || !strstr((*error)->message, words))
        fail_msg("error %d, '%s', where %d and '%s' were due", (*error)->code, (*error)->message, code,
                 words);
    g_clear_error(error);
}
