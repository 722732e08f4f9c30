/* What `dbmbpf inspect` shows: a module's notes, with the static mix of its functions and blocks. */
#pragma once

#include "analysis/table/document.h"
#include "elf/image.h"

/* The name of the table of blocks. */
#define INSPECTION_BLOCKS "blocks"

typedef struct inspection Inspection;

/*
 * `function` is a symbol or a demangled name to show alone, or NULL to show all functions. The inspection
 * must not outlive the image.
 */
struct inspection *inspection_new(struct image *image, const char *function, GError **error);
void inspection_free(struct inspection *inspection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)

/* The inspection owns the document. */
struct document *inspection_document(const struct inspection *inspection);
