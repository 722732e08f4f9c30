/*
 * Cells that name a function, a block or an instruction. Each builds its text in the query's scratch string.
 */
#pragma once

#include "analysis/table/document.h"
#include "elf/notes.h"

struct cell cell_demangled(const struct query *query, const char *symbol);
/* These two give the function and the offset into it, as in "main+0x1c". */
struct cell cell_block(const struct query *query, const struct function *function, const struct block *block,
                       bool demangled);
struct cell cell_site(const struct query *query, const struct function *function, uint64_t address,
                      bool demangled);
struct cell cell_address(const struct query *query, uint64_t address);
