/*
 * All the files that processes map as code, annotated or plain. Ticks and jump targets are resolved a while
 * after they happen, when the process may have ended, so each file is kept open here. It is opened once,
 * however many processes map it. Only the main thread may call these functions.
 */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/modules/module_file.h"

/* It never changes once it is made, so any thread may read it. */
struct code_file {
    char *name;
    int fd; /* -1 for a module, and for a file past the limit on open files */
    /* The arguments for debug_search(), which is put off until the symbols are needed: */
    int root;
    const char *inner_name;
    const struct module_file *module; /* if the file is annotated and usable; otherwise NULL */
    GError *refusal;                  /* why the notes of an annotated file cannot be used, or NULL */
};

struct code_files *code_files_new(struct module_files *module_files, struct loss_counts *loss_counts);
void code_files_free(struct code_files *files);
/* How many descriptors the kept files hold. */
unsigned code_files_descriptors(const struct code_files *files);
/* The name of the first file that could not be checked for notes, and the reason; or NULL. */
const char *code_files_first_unread(const struct code_files *files);

/* `handle` may be of any kind of file. The answer is remembered, but the file is not kept. */
bool code_files_is_annotated(struct code_files *files, int handle);
/* Keeps a file that the process `user`, which may be NULL, maps. Returns NULL if it cannot be opened. */
const struct code_file *code_files_keep(struct code_files *files, int handle, const struct proc *user);
