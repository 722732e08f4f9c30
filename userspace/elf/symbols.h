/*
 * The symbols of any executable or shared library, to name the functions that ticks and calls land in. The
 * file is not trusted.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define SYMBOLS_MAX_TABLE_BYTES (256U << 20)
#define SYMBOLS_MAX_NAME 4096

typedef struct symbols Symbols;

struct elf_symbol {
    const char *name; /* as linked, less any version; it may be cut short */
    uint64_t address; /* in the file; tells static functions of one name apart */
    uint64_t size;
};

/*
 * From the file's .symtab, else that of `debug_fd` (see elf/debug_file.h; may be -1), else its .dynsym. Never
 * NULL: a file without usable symbols has none. Keeps neither descriptor.
 */
struct symbols *symbols_read(int fd, int debug_fd);
void symbols_free(struct symbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbols, symbols_free)

/*
 * These pass symbols from a worker to the collector. The bytes are not trusted: damage gives fewer symbols.
 */
void symbols_encode(const struct symbols *symbols, GByteArray *bytes);
struct symbols *symbols_decode(GBytes *bytes);

/* The address in the file of the code at this offset, or the offset if the file does not tell. */
uint64_t symbols_address(const struct symbols *symbols, uint64_t file_offset);
/*
 * An executable that is not position-independent uses a stub in its PLT as the address of another file's
 * function. Returns NAME@plt if `address` is such a stub, and otherwise NULL.
 */
const char *symbols_find_stub(const struct symbols *symbols, uint64_t address);
/* The function that holds the byte at this offset in the file, or NULL. */
const struct elf_symbol *symbols_find(const struct symbols *symbols, uint64_t file_offset);
