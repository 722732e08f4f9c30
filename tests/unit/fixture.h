/*
 * What the unit tests share: modules made by hand, a scratch folder, and a check of errors. The encoder of
 * layout/note.h here shares nothing with the pass.
 */
#pragma once

#include "elf/image.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define FAKE_SEGMENT_COUNT 4
#define FAKE_CODE_ADDRESS 0x10000000
#define FAKE_TWIN_ADDRESS 0x20000000
#define FAKE_COUNTERS_ADDRESS 0x30000000
/* The size of every block's twin. The file holds no bytes for twins. */
#define FAKE_TWIN_STRIDE 32
#define FAKE_MAX_EDGES 6
#define FAKE_MAX_SITES 2

#define CODE(bytes) .code = (bytes), .size = sizeof(bytes) - 1

struct fake_block {
    const char *code;
    size_t size;
    bool counted;
    size_t edge_count;
    struct fake_edge {
        enum note_edge_kind kind;
        bool counted;
        uint32_t target;
    } edges[FAKE_MAX_EDGES];
    size_t site_count;
    struct fake_site {
        enum note_site_kind kind;
        uint32_t offset;
    } sites[FAKE_MAX_SITES];
};

struct fake_function {
    const char *name;
    const char *region; /* a BEGIN marker, or NULL */
    enum note_refusal refusal;
    uint8_t flags;
    const struct fake_block *blocks;
    size_t block_count;
};
#define BLOCKS(array) .blocks = (array), .block_count = G_N_ELEMENTS(array)

/* The bytes of an ELF file. Code and counters are in the order given, and the notes in the reverse. */
GByteArray *fake_elf(const struct fake_function *functions, size_t count);
/* image_open() for a file with these contents. */
struct image *open_bytes(const GByteArray *bytes, GError **error);
/* The two together. It fails the test unless the notes can be parsed. */
struct image *fake_image(const struct fake_function *functions, size_t count);

/* Setup and teardown of a folder that is the working directory during a test. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)

/* Fails the test unless the error has that code and holds those words. Clears the error. */
void expect_error(GError **error, enum dbmbpf_error code, const char *words);

#define TEST(name) static void name(void **state G_GNUC_UNUSED)
