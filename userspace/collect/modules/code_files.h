/* The files that processes map as code, annotated or not. Each is looked at once. */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/modules/module_file.h"

/* Never changes, so every thread may read it. */
struct code_file {
    char *name;
    int fd; /* -1 for a module, and past the limit on files kept open */
    /* For debug_search(), which waits until the symbols are needed. */
    int root;
    const char *inner_name;
    const struct module_file *module; /* if it is annotated, */
    GError *refusal;                  /* or why its notes cannot be used */
};

struct code_files *code_files_new(struct module_files *module_files, struct loss_counts *loss_counts);
void code_files_free(struct code_files *files);
/* How many descriptors they hold. */
unsigned code_files_descriptors(const struct code_files *files);
/* The first file of which it is not known whether it is annotated, and why; or NULL. */
const char *code_files_first_unread(const struct code_files *files);

/* `handle` may be an O_PATH descriptor, of anything. This keeps only the answer. */
bool code_files_is_annotated(struct code_files *files, int handle);
/* Keeps the file open, so that it can be read once `user` has ended. NULL if it cannot be opened. */
const struct code_file *code_files_keep(struct code_files *files, int handle, const struct proc *user);
