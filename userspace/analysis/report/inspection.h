/* What `dbmbpf inspect` shows: a module's notes, with the static mix of its functions and blocks. */
#pragma once

#include "analysis/table/document.h"
#include "elf/image.h"

#define INSPECTION_BLOCKS "blocks"

typedef struct inspection Inspection;

/* `function` is NULL, or a symbol or demangled name to narrow to. It must not outlive the image. */
struct inspection *inspection_new(struct image *image, const char *function, GError **error);
void inspection_free(struct inspection *inspection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)

/* Belongs to the inspection. */
struct document *inspection_document(const struct inspection *inspection);
