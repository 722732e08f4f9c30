/*
 * `program THREADS REGIONS LIBRARIES` needs a great many sets. It loads ./copy0.so, ./copy1.so and so on, and
 * then each thread spends 3 in each of the regions r0, r1 and so on.
 */
#include "thread_groups.h"
#include <dlfcn.h>

static long regions;

static void *enter_all(void *nothing)
{
    char name[32];

    for (long i = 0; i < regions; i++) {
        snprintf(name, sizeof name, "r%ld", i);
        DBMBPF_SCOPE(name);
        spend(3);
    }
    await_group();
    return nothing;
}

int main(int count, char **words)
{
    char path[32];

    REQUIRE(count == 4);
    regions = strtol(words[2], NULL, 10);
    for (long i = 0; i < strtol(words[3], NULL, 10); i++) {
        snprintf(path, sizeof path, "./copy%ld.so", i);
        REQUIRE(dlopen(path, RTLD_NOW));
    }
    return (int)run_groups(enter_all, 1, strtol(words[1], NULL, 10));
}
