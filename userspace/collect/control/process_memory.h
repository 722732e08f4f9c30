/* The annotated modules of a running process, and the control blocks in its memory (layout/control.h). */
#pragma once

#include "collect/control/mapped_module.h"
#include "collect/modules/code_files.h"
#include "layout/control.h"

typedef struct process_memory {
    struct proc *proc;
    int fd; /* stays with the address space that it was opened on */
    struct code_files *files;
    uint64_t control; /* the address of the control_process; 0 until a constructor has run */

    /* As of the last scan. The arrays are replaced, never changed. */
    uint64_t scanned_ns;
    GArray *mappings;
    GArray *modules;
    GPtrArray *refusals; /* a GError for each annotated file so far that cannot be used; not owned */
} ProcessMemory;

struct process_memory *process_memory_open(pid_t pid, struct code_files *files, GError **error);
void process_memory_free(struct process_memory *memory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessMemory, process_memory_free)

/* Looks for modules. Changes nothing once the process is gone. */
void process_memory_scan(struct process_memory *memory);
/* Returns whether `control` is known. */
bool process_memory_find_control(struct process_memory *memory);

bool process_memory_read_control(const struct process_memory *memory, struct control_process *control);
/* Sets errno. */
bool process_memory_write(const struct process_memory *memory, uint64_t address, const void *source,
                          size_t size);

/* Among those of the last scan; NULL if it is a plain one. */
const struct mapped_module *process_memory_executable(const struct process_memory *memory);
/* Whether the module is still there, and its constructor has run. */
bool process_memory_has_started(const struct process_memory *memory, const struct mapped_module *module);
bool process_memory_gate_is_raised(const struct process_memory *memory, const struct mapped_module *module);

/* Among the mappings of the last scan. Returns a descriptor, or -1. */
int process_memory_open_arena(const struct process_memory *memory, uint64_t address, GError **error);
