/* The annotated modules of a running process, and the control blocks in its memory (layout/control.h). */
#pragma once

#include "collect/code_files.h"
#include "layout/control.h"

typedef struct remote {
    struct proc *proc;
    int memory; /* stays with the address space that it was opened on */
    struct code_files *files;
    uint64_t control; /* the address of the control_process; 0 until a constructor has run */

    /* As of the last scan. The arrays are replaced, never changed. */
    uint64_t scanned_ns;
    GArray *mappings;
    GArray *placements;
    GPtrArray *refusals; /* a GError for each annotated file so far that cannot be used; not owned */
} Remote;

struct remote *remote_open(pid_t pid, struct code_files *files, GError **error);
void remote_free(struct remote *remote);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Remote, remote_free)

/* Looks for modules. Changes nothing once the process is gone. */
void remote_scan(struct remote *remote);
/* Returns whether `control` is known. */
bool remote_find_control(struct remote *remote);

bool remote_read_control(const struct remote *remote, struct control_process *control);
/* Sets errno. */
bool remote_write(const struct remote *remote, uint64_t address, const void *source, size_t size);

/* The addresses of a module's control_module and control_gate. */
uint64_t placement_control(const struct placement *placement);
uint64_t placement_gate(const struct placement *placement);
/* Whether the mapping lies where the module's code begins. */
bool placement_is_at(const struct placement *placement, const struct mapping *mapping);
/* Among those of the last scan; NULL if it is a plain one. */
const struct placement *remote_executable(const struct remote *remote);
/* Whether the module is still there, and its constructor has run. */
bool remote_has_started(const struct remote *remote, const struct placement *placement);
bool remote_gate_is_raised(const struct remote *remote, const struct placement *placement);

/* Among the mappings of the last scan. Returns a descriptor, or -1. */
int remote_open_arena(const struct remote *remote, uint64_t address, GError **error);
