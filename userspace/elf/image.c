#include "elf/image.h"

#include "elf/moved_notes.h"
#include "elf/note_walk.h"
#include "elf/segments.h"
#include "layout/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

/* Bounds the search for the gate, which linkers put near the end of the initialized data. */
#define MAX_PAGES_SEARCHED 65536

struct image {
    struct segments segments;
    char *label;
    struct module_note module;
    uint64_t build_hash;
    /* Read when first needed: */
    GBytes *note_segments; /* as they were linked: see elf/moved_notes.h */
    char *identity;
    struct notes *notes;
};

static bool read_anchor(const struct image *image, uint64_t address, struct module_anchor *anchor)
{
    uint64_t offset = 0;

    return image_file_offset(image, address, &offset) &&
           segments_read_at(&image->segments, offset, anchor, sizeof *anchor, NULL) &&
           anchor->magic == ANCHOR_MAGIC;
}

/*
 * Returns the anchor's address, or 0. If a tool has moved the module note, all of its addresses are off by
 * the same amount, so it still has the distance from the gate to the anchor right. The gate is at the start
 * of some page of writable data, so each such page is tried, from the last.
 */
static uint64_t find_anchor(const struct image *image, struct module_anchor *anchor)
{
    uint64_t distance = image->module.anchor - image->module.gate;
    uint32_t pages_left = MAX_PAGES_SEARCHED;

    if (read_anchor(image, image->module.anchor, anchor))
        return image->module.anchor;
    for (size_t i = 0; i < image->segments.count; i++) {
        const Elf64_Phdr *segment = &image->segments.headers[i];

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        for (uint64_t gate = (segment->p_vaddr + segment->p_filesz - 1) & -(uint64_t)CONTROL_GATE_PAGE;
             gate - segment->p_vaddr < segment->p_filesz && pages_left;
             gate -= CONTROL_GATE_PAGE, pages_left--) {
            if (read_anchor(image, gate + distance, anchor))
                return gate + distance;
        }
    }
    return 0;
}

static bool parse_module_note(struct image *image, GBytes *segments, uint64_t anchor, GError **error)
{
    g_autoptr(GBytes) note = notes_extract_module(segments, anchor);

    return notes_parse_module(note, &image->module, error) &&
           note_check_version(image->module.version, LAYOUT_VERSION, error);
}

/* Parses the note as it lies to find the anchor, and then again where the anchor says that it belongs. */
static bool read_module_note(struct image *image, bool quickly, GError **error)
{
    g_autoptr(GBytes) segments = segments_read_notes(&image->segments, quickly, error);
    struct module_anchor anchor = {0};

    if (!segments || !parse_module_note(image, segments, 0, error))
        return false;
    uint64_t address = find_anchor(image, &anchor);

    if (!address)
        return fail(
            error, DBMBPF_ERROR_DAMAGED,
            "it lacks the code that its notes describe: it is truncated, damaged or only a debug file");
    image->build_hash = anchor.identity;
    return parse_module_note(image, segments, address, error);
}

bool image_has_notes(int fd)
{
    struct segments segments = {.fd = fd};
    g_autoptr(GBytes) starts =
        segments_read_headers(&segments, NULL) ? segments_read_notes(&segments, true, NULL) : NULL;
    size_t size = starts ? g_bytes_get_size(starts) : 0;

    g_free(segments.headers);
    /* The first note may be longer than what was read, so this looks only for its owner. */
    return size && memmem(g_bytes_get_data(starts, NULL), size, NOTE_OWNER, sizeof NOTE_OWNER);
}

/* `checksum` gets a hash of our notes as they are now, without the build ID. */
static GBytes *read_restored_notes(const struct image *image, uint64_t *checksum, GError **error)
{
    g_autoptr(GBytes) segments = segments_read_notes(&image->segments, false, error);
    GByteArray *restored = segments ? notes_restore(segments, image->module.anchor, error) : NULL;

    if (!restored)
        return NULL;
    *checksum = XXH3_64bits(restored->data, restored->len);
    notes_append_build_id(restored, segments);
    return g_byte_array_free_to_bytes(restored);
}

/* Reads the notes once, and checks them against the anchor's checksum if a driver has written one. */
static GBytes *all_note_segments(struct image *image, GError **error)
{
    if (image->note_segments)
        return image->note_segments;
    uint64_t checksum = 0;
    struct module_anchor anchor = {0};
    g_autoptr(GBytes) notes = read_restored_notes(image, &checksum, error);

    if (notes && (!read_anchor(image, image->module.anchor, &anchor) ||
                  (anchor.identity && anchor.notes_checksum != checksum)))
        fail(error, DBMBPF_ERROR_DAMAGED,
             "its notes are damaged: they are not as they were linked; link it again");
    else
        image->note_segments = g_steal_pointer(&notes);
    return image->note_segments;
}

/* A file that no driver linked has no hash in its anchor, so a hash of its notes stands in. */
static bool hash_notes_if_unfinished(struct image *image, GError **error)
{
    if (image->build_hash)
        return true;
    GBytes *notes = all_note_segments(image, error);

    if (notes)
        image->build_hash = XXH3_64bits(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes));
    return notes != NULL;
}

/* Returns NULL, for the caller to pass on. */
static void *name_file_in_error(const struct image *image, GError **error)
{
    g_prefix_error(error, "%s: ", image->label);
    return NULL;
}

static struct image *image_new(int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = g_new0(struct image, 1);

    image->label = g_strdup(label);
    image->segments.fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (image->segments.fd < 0) {
        fail_errno(error, errno, "cannot keep %s open", label);
        return NULL;
    }
    return g_steal_pointer(&image);
}

struct image *image_open(int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = image_new(fd, label, error);

    if (!image)
        return NULL;
    /* The quick reading may cut a note short, so only the full one can say what is wrong. */
    if (!segments_read_headers(&image->segments, error) ||
        !(read_module_note(image, true, NULL) || read_module_note(image, false, error)) ||
        !hash_notes_if_unfinished(image, error))
        return name_file_in_error(image, error);
    return g_steal_pointer(&image);
}

void image_encode(const struct image *image, GByteArray *bytes)
{
    bytes_append_uleb(bytes, image->segments.file_size);
    bytes_append_uleb(bytes, image->build_hash);
    g_byte_array_append(bytes, (const guint8 *)&image->module, sizeof(image->module));
    bytes_append_uleb(bytes, image->segments.count);
    g_byte_array_append(bytes, (const guint8 *)image->segments.headers,
                        (guint)(image->segments.count * sizeof(Elf64_Phdr)));
}

struct image *image_decode(struct cursor *cursor, int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = image_new(fd, label, error);

    if (!image)
        return NULL;
    image->segments.file_size = cursor_uleb(cursor);
    image->build_hash = cursor_uleb(cursor);
    cursor_copy(cursor, &image->module, sizeof(image->module));
    image->segments.count = cursor_uleb_max(cursor, SEGMENTS_MAX_COUNT);
    image->segments.headers = g_new0(Elf64_Phdr, image->segments.count + 1);
    cursor_copy(cursor, image->segments.headers, image->segments.count * sizeof(Elf64_Phdr));
    return cursor_check(cursor, "the summary of its headers", error) ? g_steal_pointer(&image)
                                                                     : name_file_in_error(image, error);
}

void image_free(struct image *image)
{
    if (!image)
        return;
    if (image->segments.fd >= 0)
        close(image->segments.fd);
    notes_free(image->notes);
    g_bytes_unref(image->note_segments);
    g_free(image->identity);
    g_free(image->segments.headers);
    g_free(image->label);
    g_free(image);
}

int image_fd(const struct image *image)
{
    return image->segments.fd;
}

const char *image_label(const struct image *image)
{
    return image->label;
}

const struct module_note *image_module(const struct image *image)
{
    return &image->module;
}

uint64_t image_build_hash(const struct image *image)
{
    return image->build_hash;
}

bool image_is_finished(const struct image *image)
{
    struct module_anchor anchor = {0};

    return read_anchor(image, image->module.anchor, &anchor) && anchor.identity;
}

static bool hash_contents(const struct image *image, GBytes *notes, uint64_t *hash, GError **error)
{
    *hash = XXH3_64bits(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes));
    return segments_hash(&image->segments, true, hash, error) &&
           segments_hash(&image->segments, false, hash, error);
}

bool image_compute_hashes(struct image *image, uint64_t *identity, uint64_t *notes_checksum, GError **error)
{
    g_autoptr(GBytes) notes = read_restored_notes(image, notes_checksum, error);

    if (!notes || !hash_contents(image, notes, identity, error))
        return name_file_in_error(image, error);
    /* An identity of 0 would mean that the file is not finished. */
    *identity = MAX(*identity, 1);
    return true;
}

const char *image_identity(struct image *image, GError **error)
{
    if (image->identity)
        return image->identity;

    GBytes *notes = all_note_segments(image, error);
    uint64_t hash = image->build_hash;
    if (!notes || (!image_is_finished(image) && !hash_contents(image, notes, &hash, error)))
        return name_file_in_error(image, error);

    g_autofree char *build_id = notes_find_build_id(notes);
    image->identity = identity_new(build_id ? build_id : "", hash);
    return image->identity;
}

char *identity_new(const char *build_id, uint64_t hash)
{
    return g_strdup_printf("%s-%016" PRIx64, build_id, hash);
}

char *identity_build_id(const char *identity)
{
    return g_strndup(identity, strcspn(identity, "-"));
}

const struct notes *image_notes(struct image *image, GError **error)
{
    if (!image->notes && all_note_segments(image, error))
        image->notes = notes_parse(image->note_segments, error);
    return image->notes ? image->notes : name_file_in_error(image, error);
}

bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
    return segments_file_offset(&image->segments, address, offset);
}

struct address_range image_executable_range(const struct image *image)
{
    struct address_range range = {0, 0};

    for (size_t i = 0; i < image->segments.count; i++) {
        const Elf64_Phdr *segment = &image->segments.headers[i];

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        range.start = range.end ? MIN(range.start, segment->p_vaddr) : segment->p_vaddr;
        range.end = MAX(range.end, segment->p_vaddr + segment->p_memsz);
    }
    return range;
}

uint64_t image_claimed_size(const struct image *image)
{
    uint64_t size = 0;

    for (size_t i = 0; i < image->segments.count; i++) {
        const Elf64_Phdr *segment = &image->segments.headers[i];

        if (segment->p_type == PT_NOTE || (segment->p_type == PT_LOAD && segment->p_flags & PF_X))
            size += MIN(segment->p_filesz, UINT32_MAX);
    }
    return size;
}

static bool read_function(const struct image *image, const struct function *function, uint8_t *code,
                          GError **error)
{
    uint64_t size = function->code.end - function->code.start;
    uint64_t offset = 0;

    if (!function_has_blocks(function) || size == 0)
        return true;
    if (!image_file_offset(image, function->code.start, &offset))
        return fail(error, DBMBPF_ERROR_DAMAGED, "the file has no code for %s at %#" PRIx64, function->name,
                    function->code.start);
    return segments_read_at(&image->segments, offset, code + function->code_offset, size, error);
}

GBytes *image_read_code(struct image *image, GError **error)
{
    const struct notes *notes = image_notes(image, error);

    if (!notes)
        return NULL;
    if (notes->code_size > IMAGE_MAX_CODE_BYTES) {
        fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of counted code",
             IMAGE_MAX_CODE_BYTES >> 20);
        return name_file_in_error(image, error);
    }

    g_autofree uint8_t *code = g_malloc(notes->code_size);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (!read_function(image, &notes->functions[i], code, error))
            return name_file_in_error(image, error);
    }
    return g_bytes_new_take(g_steal_pointer(&code), notes->code_size);
}
