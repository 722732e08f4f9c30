/*
 * The memory of a running process, through /proc/PID/mem: which annotated modules it has mapped, and where
 * its runtime's control blocks are (layout/control.h).
 *
 * The process is not stopped, and may be in the middle of loading or unloading a library. So every address
 * that is read from it is checked before anything is written there.
 */
#pragma once

#include "collect/control/mapped_module.h"
#include "collect/modules/code_files.h"
#include "layout/control.h"

typedef struct process_memory {
    struct proc *proc;
    int fd; /* it stays with the address space that it was opened on, so it never reaches a later program */
    struct code_files *files;
    uint64_t control; /* the address of the struct control_process; 0 until that has been found */

    /* As of the last scan. A scan makes new arrays, so a reference to an old one stays valid. */
    uint64_t scanned_ns;
    GArray *mappings;    /* struct mapping */
    GArray *modules;     /* struct mapped_module */
    GPtrArray *refusals; /* a GError for each annotated file so far that cannot be used; not owned */
} ProcessMemory;

struct process_memory *process_memory_open(pid_t pid, struct code_files *files, GError **error);
void process_memory_free(struct process_memory *memory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessMemory, process_memory_free)

/* Reads the mappings again, and opens any new module. It changes nothing once the process is gone. */
void process_memory_scan(struct process_memory *memory);
/* Sets `control`. False until the constructor of some module has run. */
bool process_memory_find_control(struct process_memory *memory);

bool process_memory_read_control(const struct process_memory *memory, struct control_process *control);
/* A failure sets errno. */
bool process_memory_write(const struct process_memory *memory, uint64_t address, const void *source,
                          size_t size);

/* The executable among the modules of the last scan. NULL if it is plain, or has not started yet. */
const struct mapped_module *process_memory_executable(const struct process_memory *memory);
/* Whether the module is still there, and its constructor has run. */
bool process_memory_has_started(const struct process_memory *memory, const struct mapped_module *module);
/* The later of `epoch` and those in the gates, which are ahead if a collector was killed as it wrote them. */
uint32_t process_memory_latest_epoch(const struct process_memory *memory, uint32_t epoch);
bool process_memory_gate_is_raised(const struct process_memory *memory, const struct mapped_module *module);

/* Opens the arena that the last scan saw mapped at `address`. Returns a descriptor, or -1. */
int process_memory_open_arena(const struct process_memory *memory, uint64_t address, GError **error);
