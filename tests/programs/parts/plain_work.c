/* "rounds N" works inside a region in code that is not annotated: N rounds in foreign.c, and N in libc. */
#include "../puppet.h"

unsigned foreign_work(long rounds);

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    DBMBPF_SCOPE("outsiders");
    unsigned seed = 1;

    REQUIRE(is(command, "rounds"));
    foreign_work(number);
    for (long i = 0; i < number; i++)
        rand_r(&seed);
    spend(10);
    return 0;
}
