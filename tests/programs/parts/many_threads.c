/* Many threads, each of which works once. */
#include "../thread_groups.h"
#include <threads.h>

static void *work_once(__attribute__((unused)) void *nothing)
{
    work(1);
    await_group();
    return NULL;
}

static int spend_in_thread(void *units)
{
    spend((long)units);
    return 0;
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    thrd_t thread;

    if (is(command, "at-once"))
        return run_groups(work_once, 1, number);
    if (is(command, "by-tens"))
        return run_groups(work_once, number, 10);
    REQUIRE(is(command, "spend-in-thread"));
    REQUIRE(thrd_create(&thread, spend_in_thread, (void *)number) == thrd_success);
    return thrd_join(thread, NULL);
}
