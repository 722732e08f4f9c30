/* Cells that reports and inspections both use to name code. */
#pragma once

#include "analysis/table/document.h"
#include "elf/notes.h"

struct cell cell_demangled(const struct query *query, const char *symbol);
/* As in "main+0x1c". */
struct cell cell_block(const struct query *query, const struct function *function, const struct block *block,
                       bool demangled);
struct cell cell_site(const struct query *query, const struct function *function, uint64_t address,
                      bool demangled);
struct cell cell_address(const struct query *query, uint64_t address);
