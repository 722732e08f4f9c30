/* Blocks as a backend is shown them, each decoded once. */
#pragma once

#include "dbmbpf_backend.h"
#include "recording/reader.h"

typedef struct backend_codes BackendCodes;

struct backend_codes *backend_codes_new(void);
void backend_codes_free(struct backend_codes *codes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BackendCodes, backend_codes_free)

/* Both results last as long as `codes`. */
const struct dbmbpf_code *backend_code(struct backend_codes *codes, const struct module *module,
                                       const struct block *block);
/* Printable. `name` must last too. */
const char *backend_name(struct backend_codes *codes, const char *name);
