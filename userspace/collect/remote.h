/* The annotated modules of a running process, and the control blocks in its memory (layout/control.h). */
#pragma once

#include "collect/module_file.h"
#include "collect/proc.h"
#include "layout/control.h"

typedef struct remote {
    struct proc *proc;
    int memory; /* stays with the address space that it was opened on */
    struct catalogue *catalogue;
    GHashTable *known_files; /* from device and inode to a module_file, or NULL for any other file */
    GArray *placements;      /* as of the last scan; replaced, never changed */
    GPtrArray *refusals;     /* a GError for each annotated file that cannot be used */
    uint64_t control;        /* the address of the control_process */
} Remote;

/* Waits a little for a process that has only just been started. */
struct remote *remote_open(pid_t pid, struct catalogue *catalogue, GError **error);
void remote_free(struct remote *remote);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Remote, remote_free)

/* Looks for modules again. Changes nothing once the process is gone. */
void remote_scan(struct remote *remote);

bool remote_read_control(const struct remote *remote, struct control_process *control);
/* Clears the last recording's failure, and writes the request. */
bool remote_request(const struct remote *remote, const struct control_request *request, GError **error);
void remote_stay_present(const struct remote *remote, uint64_t until);
void remote_new_epoch(const struct remote *remote, int arena);
/* How many of the gates that can be read are raised, and how many are not. */
void remote_count_gates(const struct remote *remote, unsigned *raised, unsigned *lowered);

/* Returns a descriptor, or -1. */
int remote_open_arena(const struct remote *remote, uint64_t address, GError **error);
