/* What early.c calls before there is thread-local storage, in a translation unit of its own. */
#include "spend.h"
#include <dbmbpf.h>

volatile int level = 1;

NOINLINE int find_level(void)
{
    int found = 0;

    DBMBPF_BEGIN("early");
    while (found < level)
        found++;
    DBMBPF_END("early");
    return found;
}

NOINLINE void only_later(void)
{
    spend(7);
}
