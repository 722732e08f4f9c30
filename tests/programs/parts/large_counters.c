/*
 * Limits on the puppet's own memory, and threads whose counters take a lot of it. Link it with a file that
 * has run_all_code(), which must run a large body of code.
 */
#include "../thread_groups.h"
#include <sys/mman.h>
#include <sys/resource.h>

void run_all_code(void);

static void *touch_all_counters(__attribute__((unused)) void *nothing)
{
    DBMBPF_SCOPE("all");
    run_all_code();
    spend(1);
    await_group();
    return NULL;
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    if (is(command, "one-by-one"))
        return run_groups(touch_all_counters, number, 1);
    if (is(command, "at-once"))
        return run_groups(touch_all_counters, 1, number);
    if (is(command, "limit-addresses"))
        return setrlimit(RLIMIT_AS, &(struct rlimit){number << 20, number << 20});
    REQUIRE(is(command, "take-megabytes"));
    return mmap(NULL, number << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                0) == MAP_FAILED;
}
