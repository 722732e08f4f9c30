/*
 * A linked x86-64 ELF file that was built with dbmbpf-cc. The file is not trusted, and its owner may
 * change or truncate it at any time, so it is read and never mapped. Addresses are the file's virtual
 * addresses: add the load bias for those in a process.
 */
#pragma once

#include "base/cursor.h"
#include "elf/notes.h"

#define IMAGE_MAX_SEGMENTS 1024
#define IMAGE_MAX_NOTE_BYTES (512U << 20)
#define IMAGE_MAX_CODE_BYTES (896U << 20)

typedef struct image Image;

/* Whether the file has dbmbpf notes, of any version. A few small reads; false for any other file. */
bool image_has_notes(int fd);

/* Reads the headers and the module note. Keeps a duplicate of `fd`. `label` names the file in errors. */
struct image *image_open(int fd, const char *label, GError **error);
void image_free(struct image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

/* What image_open() has read, so that one process can read a file for another. The bytes are not trusted. */
void image_encode(const struct image *image, GByteArray *bytes);
struct image *image_decode(struct cursor *cursor, int fd, const char *label, GError **error);

int image_fd(const struct image *image);
const char *image_label(const struct image *image);
const struct module_note *image_module(const struct image *image);

/*
 * What tells modules apart: the build ID, a dash, and a hash of what is loaded, since build systems may fix
 * the ID or leave it out. Stripping does not change it, nor does patchelf once a driver has put the hash in
 * the anchor. The first call reads the file.
 */
const char *image_identity(struct image *image, GError **error);
/* These two are for g_free(). */
char *identity_new(const char *build_id, uint64_t hash);
char *identity_build_id(const char *identity);
/* Tells builds apart, as of image_open(): the anchor's identity, or without one a hash of the notes. */
uint64_t image_build_hash(const struct image *image);
/* Whether a driver has written the anchor's hashes, which is the last thing that it does to a file. */
bool image_is_finished(const struct image *image);
/* What the anchor is to hold, for the file as it is now. */
bool image_compute_hashes(struct image *image, uint64_t *identity, uint64_t *notes_checksum, GError **error);

/* False if no byte of the file is loaded at `address`. */
bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset);
/* The smallest range that holds every executable segment. */
struct address_range image_executable_range(const struct image *image);
/* The size of its notes and its code, as its headers give them. */
uint64_t image_claimed_size(const struct image *image);

/* Read and parsed by the first call, and owned by the image. */
const struct notes *image_notes(struct image *image, GError **error);

/* The dormant code of every function with blocks, end to end: see `code_offset` in struct function. */
GBytes *image_read_code(struct image *image, GError **error);
