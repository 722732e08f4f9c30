/*
 * The jobs in which workers (collect/workers/worker.h) parse ELF files for the collector. Each function here
 * runs one job, waits for it, and checks and decodes its output. An error names the file. `stop` is as for
 * worker_run().
 */
#pragma once

#include "collect/modules/twin_map.h"
#include "collect/workers/worker_job.h"
#include "elf/debug_file.h"

/* These four read only headers, and are quick enough for the main thread. */
struct image *module_job_open_image(int fd, const char *label, GError **error);
/* Whether it is an executable that was linked without a C library. False if that cannot be told. */
bool module_job_lacks_libc(int fd);
struct debug_link module_job_read_debug_link(int fd);
struct debug_link module_job_read_shared_link(int fd);

/* What the collector itself needs to know from a module's notes. */
struct module_facts {
    bool is_notes_only; /* some function was built with --dbmbpf=notes */
    bool has_third_body;
    GPtrArray *regions; /* the names in its markers */
    GArray *tick_table; /* see collect/modules/tick_table.h; empty if the module is too large for one */
};

struct module_facts *module_job_read_facts(const struct image *image, int stop, GError **error);
void module_facts_free(struct module_facts *facts);

/* Where a module's DWARF may be, besides its own file. Each is a descriptor, or -1. */
struct debug_files {
    int own;
    int shared; /* with other modules, by dwz */
};

/* What a recording holds of a module. The collector stores the three arrays of bytes without parsing them. */
typedef struct module_contents {
    char *identity;       /* see image_identity() */
    bool lacks_clock;     /* some twin does not cut its own intervals */
    uint32_t untraceable; /* how many functions are counted, but have no third body */
    GBytes *notes;
    GBytes *code;
    GBytes *lines;
    char *why_no_lines; /* NULL unless reading them failed */
} ModuleContents;

/* If `debug` is NULL, no source lines are read. */
struct module_contents *module_job_read_contents(const struct image *image, const struct debug_files *debug,
                                                 int stop, GError **error);
void module_contents_free(struct module_contents *contents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModuleContents, module_contents_free)

/* The two halves of any job that gives those. Its first three files are the module and its struct
 * debug_files. */
bool module_job_put_contents(const struct worker_job *job, const char *identity, const struct notes *notes,
                             GBytes *code, bool with_lines, GByteArray *output, GError **error);
struct module_contents *module_job_take_contents(struct worker_job *job, const char *label, int stop,
                                                 GError **error);

struct twin_map *module_job_read_twins(const struct image *image, bool with_targets, int stop,
                                       GError **error);

/*
 * The symbols of any ELF file, for symbols_decode(). `debug_fd` may be -1. This error does not name the file.
 */
GBytes *module_job_read_symbols(int fd, int debug_fd, GError **error);

/* Fails if the file has been overwritten with another build. `hash` is an image_build_hash(), or 0. */
bool module_check_build(const struct image *image, uint64_t hash, GError **error);
