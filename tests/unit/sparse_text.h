/* Checks of arrays that are encoded as in recording/sparse.h. */
#pragma once

#include "fixture.h"
#include "recording/sparse.h"

/* `expected` is like "0:5 3:1", with an index and a value for each entry that is not 0. `sparse` may be NULL.
 */
static inline void expect_sparse(GBytes *sparse, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (sparse) {
        for (struct sparse_reader reader = sparse_start(sparse, UINT32_MAX); sparse_next(&reader);)
            g_string_append_printf(text, "%s%lu:%lu", text->len ? " " : "", reader.index, reader.value);
    }
    assert_string_equal(text->str, expected);
}
