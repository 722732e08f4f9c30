#include "elf/image.h"

#include "arch/machine.h"
#include "elf/segments.h"
#include "layout/control.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Our first note lies this near the start of its segment. Most linkers make that the module note. */
#define MODULE_SEGMENT_BYTES 4096
#define HASH_STEP_BYTES (256U << 10)
/* Data does not change what the counts mean, so a program with very much of it is not read to its end. */
#define MAX_HASHED_DATA_BYTES (64U << 20)
/* Bounds the search for the gate, which linkers put near the end of the initialized data. */
#define MAX_PAGES_SEARCHED 65536

struct image {
    int fd;
    char *label;
    uint64_t size;
    Elf64_Phdr *segments;
    size_t segment_count;
    struct module_note module;
    uint64_t build_hash;
    /* Read when first needed: */
    GBytes *note_segments;
    char *identity;
    struct notes *notes;
};

static bool fail_truncated(GError **error)
{
    return fail(error, DBMBPF_ERROR_DAMAGED, "the file is truncated; build or copy it again");
}

static bool read_at(const struct image *image, uint64_t offset, void *buffer, size_t size, GError **error)
{
    if (offset > image->size || size > image->size - offset)
        return fail_truncated(error);
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(image->fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

        if (got < 0)
            return fail_errno(error, errno, "cannot read it");
        if (got == 0)
            return fail_truncated(error);
        done += (size_t)got;
    }
    return true;
}

static bool check_header(const Elf64_Ehdr *header, GError **error)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != machine.elf_machine)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is not for %s, the only target that dbmbpf supports",
                    machine.name);
    if (header->e_type == ET_REL)
        return fail(
            error, DBMBPF_ERROR_FOREIGN,
            "it is an object file that is not linked yet; link it with dbmbpf-cc and name the result");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is neither an executable nor a shared library");
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(error, DBMBPF_ERROR_DAMAGED, "its program headers are damaged");
    if (header->e_phnum > IMAGE_MAX_SEGMENTS)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %d segments", IMAGE_MAX_SEGMENTS);
    return true;
}

static bool read_headers(struct image *image, GError **error)
{
    struct stat status;
    Elf64_Ehdr header = {0};

    if (fstat(image->fd, &status) != 0)
        return fail_errno(error, errno, "cannot read it");
    image->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (!read_at(image, 0, &header, MIN(sizeof header, image->size), error))
        return false;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "it is not an ELF file; name an executable or shared library built with dbmbpf-cc");
    if (image->size < sizeof header)
        return fail_truncated(error);
    if (!check_header(&header, error))
        return false;
    image->segments = g_new0(Elf64_Phdr, header.e_phnum);
    image->segment_count = header.e_phnum;
    return read_at(image, header.e_phoff, image->segments, image->segment_count * sizeof(Elf64_Phdr), error);
}

static bool append_note_segment(const struct image *image, const Elf64_Phdr *segment, GByteArray *segments,
                                GError **error)
{
    if (segment->p_filesz > IMAGE_MAX_NOTE_BYTES || segments->len + segment->p_filesz > IMAGE_MAX_NOTE_BYTES)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of notes",
                    IMAGE_MAX_NOTE_BYTES >> 20);

    void *buffer = g_malloc(segment->p_filesz);
    g_autoptr(GBytes) contents = g_bytes_new_take(buffer, segment->p_filesz);
    if (!read_at(image, segment->p_offset, buffer, segment->p_filesz, error))
        return false;
    /* Whatever the segment says: mold puts notes of all alignments into one. */
    notes_append_segment(segments, segment->p_vaddr, NOTE_ALIGNMENT, contents);
    return true;
}

static GBytes *read_note_segments(const struct image *image, bool module_only, GError **error)
{
    g_autoptr(GByteArray) segments = g_byte_array_new();

    for (size_t i = 0; i < image->segment_count; i++) {
        Elf64_Phdr segment = image->segments[i];

        if (module_only)
            segment.p_filesz = MIN(segment.p_filesz, MODULE_SEGMENT_BYTES);
        if (segment.p_type == PT_NOTE && !append_note_segment(image, &segment, segments, error))
            return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&segments));
}

static bool read_anchor(const struct image *image, uint64_t address, struct module_anchor *anchor)
{
    uint64_t offset = 0;

    return image_file_offset(image, address, &offset) &&
           read_at(image, offset, anchor, sizeof *anchor, NULL) && anchor->magic == ANCHOR_MAGIC;
}

/*
 * Returns the anchor's address, or 0. If the module note has moved, it still has the distance from the gate
 * to the anchor right, and the gate starts some page of writable data.
 */
static uint64_t find_anchor(const struct image *image, struct module_anchor *anchor)
{
    uint64_t distance = image->module.anchor - image->module.gate;
    uint32_t pages_left = MAX_PAGES_SEARCHED;

    if (read_anchor(image, image->module.anchor, anchor))
        return image->module.anchor;
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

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

static bool read_module_note(struct image *image, bool quickly, GError **error)
{
    g_autoptr(GBytes) segments = read_note_segments(image, quickly, error);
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
    struct image image = {.fd = fd};
    g_autoptr(GBytes) starts = read_headers(&image, NULL) ? read_note_segments(&image, true, NULL) : NULL;
    size_t size = starts ? g_bytes_get_size(starts) : 0;

    g_free(image.segments);
    /* The first note may be longer than what was read, so this looks only for its owner. */
    return size && memmem(g_bytes_get_data(starts, NULL), size, NOTE_OWNER, sizeof NOTE_OWNER);
}

/* `checksum` gets that of the notes as they are. */
static GBytes *read_restored_notes(const struct image *image, uint64_t *checksum, GError **error)
{
    g_autoptr(GBytes) segments = read_note_segments(image, false, error);
    GByteArray *restored = segments ? notes_restore(segments, image->module.anchor, error) : NULL;

    if (!restored)
        return NULL;
    *checksum = XXH3_64bits(restored->data, restored->len);
    notes_append_build_id(restored, segments);
    return g_byte_array_free_to_bytes(restored);
}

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

static bool hash_notes_if_unfinished(struct image *image, GError **error)
{
    if (image->build_hash)
        return true;
    GBytes *notes = all_note_segments(image, error);

    if (notes)
        image->build_hash = XXH3_64bits(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes));
    return notes != NULL;
}

/* Names the file in the error. Returns NULL for the caller to pass on. */
static void *blame(const struct image *image, GError **error)
{
    g_prefix_error(error, "%s: ", image->label);
    return NULL;
}

static struct image *image_new(int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = g_new0(struct image, 1);

    image->label = g_strdup(label);
    image->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (image->fd < 0) {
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
    /* The quick look may cut a note short, so only the full one can say what is wrong. */
    if (!read_headers(image, error) ||
        !(read_module_note(image, true, NULL) || read_module_note(image, false, error)) ||
        !hash_notes_if_unfinished(image, error))
        return blame(image, error);
    return g_steal_pointer(&image);
}

void image_encode(const struct image *image, GByteArray *bytes)
{
    bytes_append_uleb(bytes, image->size);
    bytes_append_uleb(bytes, image->build_hash);
    g_byte_array_append(bytes, (const guint8 *)&image->module, sizeof(image->module));
    bytes_append_uleb(bytes, image->segment_count);
    g_byte_array_append(bytes, (const guint8 *)image->segments,
                        (guint)(image->segment_count * sizeof(Elf64_Phdr)));
}

struct image *image_decode(struct cursor *cursor, int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = image_new(fd, label, error);

    if (!image)
        return NULL;
    image->size = cursor_uleb(cursor);
    image->build_hash = cursor_uleb(cursor);
    cursor_copy(cursor, &image->module, sizeof(image->module));
    image->segment_count = cursor_uleb_max(cursor, IMAGE_MAX_SEGMENTS);
    image->segments = g_new0(Elf64_Phdr, image->segment_count + 1);
    cursor_copy(cursor, image->segments, image->segment_count * sizeof(Elf64_Phdr));
    return cursor_check(cursor, "the summary of its headers", error) ? g_steal_pointer(&image)
                                                                     : blame(image, error);
}

void image_free(struct image *image)
{
    if (!image)
        return;
    if (image->fd >= 0)
        close(image->fd);
    notes_free(image->notes);
    g_bytes_unref(image->note_segments);
    g_free(image->identity);
    g_free(image->segments);
    g_free(image->label);
    g_free(image);
}

int image_fd(const struct image *image)
{
    return image->fd;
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

/* Adds the segments of code, or the others. It leaves out the ELF header, which stripping changes. */
static bool hash_segments(const struct image *image, bool of_code, uint64_t *hash, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(HASH_STEP_BYTES);
    uint64_t left = of_code ? 4ULL * IMAGE_MAX_CODE_BYTES : MAX_HASHED_DATA_BYTES;

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t end = MIN(segment->p_offset + MIN(segment->p_filesz, left), image->size);

        if (segment->p_type != PT_LOAD || (bool)(segment->p_flags & PF_X) != of_code)
            continue;
        for (uint64_t at = MAX(segment->p_offset, sizeof(Elf64_Ehdr)); at < end; at += HASH_STEP_BYTES) {
            size_t size = MIN(end - at, HASH_STEP_BYTES);

            if (!read_at(image, at, buffer, size, error))
                return false;
            *hash = XXH3_64bits_withSeed(buffer, size, *hash);
            left -= size;
        }
    }
    return true;
}

static bool hash_contents(const struct image *image, GBytes *notes, uint64_t *hash, GError **error)
{
    *hash = XXH3_64bits(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes));
    return hash_segments(image, true, hash, error) && hash_segments(image, false, hash, error);
}

bool image_compute_hashes(struct image *image, uint64_t *identity, uint64_t *notes_checksum, GError **error)
{
    g_autoptr(GBytes) notes = read_restored_notes(image, notes_checksum, error);

    if (!notes || !hash_contents(image, notes, identity, error))
        return blame(image, error);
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
        return blame(image, error);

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
    return image->notes ? image->notes : blame(image, error);
}

bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            *offset = segment->p_offset + (address - segment->p_vaddr);
            return true;
        }
    }
    return false;
}

struct address_range image_executable_range(const struct image *image)
{
    struct address_range range = {0, 0};

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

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

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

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
    return read_at(image, offset, code + function->code_offset, size, error);
}

GBytes *image_read_code(struct image *image, GError **error)
{
    const struct notes *notes = image_notes(image, error);

    if (!notes)
        return NULL;
    if (notes->code_size > IMAGE_MAX_CODE_BYTES) {
        fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of counted code",
             IMAGE_MAX_CODE_BYTES >> 20);
        return blame(image, error);
    }

    g_autofree uint8_t *code = g_malloc(notes->code_size);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (!read_function(image, &notes->functions[i], code, error))
            return blame(image, error);
    }
    return g_bytes_new_take(g_steal_pointer(&code), notes->code_size);
}
