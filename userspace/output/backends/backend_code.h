/*
 * Describes blocks and their instructions in the structures of the backend API. Each block is decoded once,
 * and a backend gets the same pointer for it every time.
 */
#pragma once

#include "dbmbpf_backend.h"
#include "recording/reader.h"

typedef struct backend_codes BackendCodes;

struct backend_codes *backend_codes_new(void);
void backend_codes_free(struct backend_codes *codes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BackendCodes, backend_codes_free)

/* The results of both functions last as long as `codes`. */
const struct dbmbpf_code *backend_code(struct backend_codes *codes, const struct module *module,
                                       const struct block *block);
/*
 * Returns a printable copy of `name`. Copies are found by the address of `name`, so it must outlast `codes`.
 */
const char *backend_name(struct backend_codes *codes, const char *name);
