/*
 * An annotated module's file: an executable or shared library that was built with dbmbpf-cc.
 *
 * The file is not trusted, and its owner may change or truncate it at any time, so it is read and never
 * mapped. Addresses are the file's virtual addresses: add the load bias for those in a process.
 */
#pragma once

#include "base/cursor.h"
#include "elf/notes.h"

#define IMAGE_MAX_CODE_BYTES (896U << 20)

typedef struct image Image;

/* Whether the file has dbmbpf notes, of any version. A few small reads; false for any other file. */
bool image_has_notes(int fd);

/* Reads the headers and the module note. Keeps a duplicate of `fd`. `label` names the file in errors. */
struct image *image_open(int fd, const char *label, GError **error);
void image_free(struct image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

/*
 * These pass what image_open() has read from a worker to the collector, which then need not parse the file.
 * image_decode() does not trust the bytes.
 */
void image_encode(const struct image *image, GByteArray *bytes);
struct image *image_decode(struct cursor *cursor, int fd, const char *label, GError **error);

int image_fd(const struct image *image);
const char *image_label(const struct image *image);
const struct module_note *image_module(const struct image *image);

/*
 * The name by which a recording knows the module: the build ID, a dash, and a hash of what is loaded. The ID
 * alone would not do, since build systems may fix it or leave it out. Stripping does not change the identity,
 * nor does patchelf once a driver has put the hash in the anchor. The first call reads the file.
 */
const char *image_identity(struct image *image, GError **error);
/* These build an identity, and take the build ID out of one. Both results are for g_free(). */
char *identity_new(const char *build_id, uint64_t hash);
char *identity_build_id(const char *identity);
/*
 * A hash that is known from image_open() on, and shows whether a file has been overwritten by another build.
 * It is the anchor's identity or, without one, a hash of the notes.
 */
uint64_t image_build_hash(const struct image *image);
/* Whether a driver has written the anchor's hashes, which is the last thing that it does to a file. */
bool image_is_finished(const struct image *image);
/* For the driver: the hashes that the anchor is to hold, from the file as it is now. */
bool image_compute_hashes(struct image *image, uint64_t *identity, uint64_t *notes_checksum, GError **error);

/* False if no byte of the file is loaded at `address`. */
bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset);
/* The smallest range that holds every executable segment. */
struct address_range image_executable_range(const struct image *image);
/* The size of the notes and the code, as the headers give it. It bounds what a worker may hand back. */
uint64_t image_claimed_size(const struct image *image);

/* Read and parsed by the first call, and owned by the image. */
const struct notes *image_notes(struct image *image, GError **error);

/* The dormant code of every function with blocks, end to end. See function_code_at(). */
GBytes *image_read_code(struct image *image, GError **error);
