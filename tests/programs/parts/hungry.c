/* Limits on the puppet's own memory, and a large body of code. Link it with a file that has run_all_code().
 */
#include "../puppet.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define STACK_BYTES (64 << 10)
#define MOST_AT_ONCE 256

void run_all_code(void);

static pthread_barrier_t everyone;

static void *run_with_everyone(__attribute__((unused)) void *nothing)
{
    DBMBPF_SCOPE("all");
    run_all_code();
    spend(1);
    pthread_barrier_wait(&everyone);
    return NULL;
}

static long run_in_threads(long groups, unsigned size)
{
    pthread_t threads[MOST_AT_ONCE];
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_init(&everyone, NULL, size);
    for (long group = 0; group < groups; group++) {
        for (unsigned i = 0; i < size; i++)
            REQUIRE(pthread_create(&threads[i], &small, run_with_everyone, NULL) == 0);
        for (unsigned i = 0; i < size; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    if (is(command, "one-by-one"))
        return run_in_threads(number, 1);
    if (is(command, "at-once"))
        return run_in_threads(1, number);
    if (is(command, "limit-addresses"))
        return setrlimit(RLIMIT_AS, &(struct rlimit){number << 20, number << 20});
    REQUIRE(is(command, "take-megabytes"));
    return mmap(NULL, number << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                0) == MAP_FAILED;
}
