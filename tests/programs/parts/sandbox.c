/* Confines the puppet. Link it with filter.c, built by any compiler. */
#include "../puppet.h"
#include <sys/syscall.h>
#include <unistd.h>

long confine(const char *name);

/* Needs no system call, but more and more counters. */
static void visit_new_regions(long count)
{
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "new-%ld", i);
        DBMBPF_SCOPE(name);
        spend(10);
    }
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "confine"))
        return confine(text);
    if (is(command, "new-regions")) {
        visit_new_regions(number);
        return 0;
    }
    /* Strict mode does not allow exit_group. */
    REQUIRE(is(command, "end"));
    answer(0);
    return syscall(SYS_exit, 0);
}
