#include "analysis/names/code_cells.h"

#include "analysis/names/demangle.h"

#include <inttypes.h>

struct cell cell_demangled(const struct query *query, const char *symbol)
{
    demangle_append(query->scratch, symbol);
    return cell_text(query->scratch->str);
}

struct cell cell_block(const struct query *query, const struct function *function, const struct block *block,
                       bool demangled)
{
    return cell_site(query, function, block->code.start, demangled);
}

struct cell cell_site(const struct query *query, const struct function *function, uint64_t address,
                      bool demangled)
{
    if (demangled)
        demangle_append(query->scratch, function->name);
    else
        g_string_append(query->scratch, function->name);
    return cell_printf(query, "+0x%" PRIx64, address - function->code.start);
}

struct cell cell_address(const struct query *query, uint64_t address)
{
    return cell_printf(query, "0x%" PRIx64, address);
}
